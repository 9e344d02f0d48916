"""A report is a list of sections, which can be written as text, as Markdown or as HTML. Users' words stay text."""

import html
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1b1f23; max-width: 1120px; margin: 2em auto; padding: 0 1em }
h2 { margin: 1.8em 0 .2em } h3 { margin: 1em 0 .3em; font-size: 1em } p { color: #555; margin: .2em 0 .8em }
.wide { overflow-x: auto; margin-bottom: 1em } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3em .8em; text-align: right; border-bottom: 1px solid #ddd } tr > :first-child { text-align: left }
"""
_TEXT_WIDTH = 110


@dataclass(frozen=True)
class Section:
    """Paragraphs, then a table whose first row has the headings. `depth` is 1 for the title."""

    title: str
    depth: int
    paragraphs: list[str] = field(default_factory=list)
    table: list[list[str]] = field(default_factory=list)


def as_text(sections: Iterable[Section]) -> str:
    blocks = []
    for section in sections:
        widths = [max(map(len, column)) for column in zip(*section.table, strict=True)]
        rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in section.table]
        lines = [line for text in section.paragraphs for line in textwrap.wrap(text, _TEXT_WIDTH)]
        blocks.append("\n".join([section.title, *(f"  {line}" for line in (*lines, *rows))]))
    return "\n\n".join(blocks)


def as_markdown(sections: Iterable[Section]) -> str:
    blocks = []
    for section in sections:
        blocks += [f"{'#' * section.depth} {_plain(section.title)}", *map(_plain, section.paragraphs)]
        if rows := [f"| {' | '.join(map(_plain, row))} |" for row in section.table]:
            blocks.append("\n".join([rows[0], "|---" * len(section.table[0]) + "|", *rows[1:]]))
    return "\n\n".join(blocks) + "\n"


def as_html(sections: Sequence[Section]) -> str:
    parts = []
    for section in sections:
        parts.append(f"<h{section.depth}>{html.escape(section.title)}</h{section.depth}>")
        parts += [f"<p>{html.escape(text)}</p>" for text in section.paragraphs]
        parts += [html_table(section.table[0], section.table[1:])] if section.table else []
    return html_page(sections[0].title, parts)


def html_page(title: str, parts: Iterable[str], style: str = STYLE) -> str:
    head = f'<meta charset="utf-8"><title>{html.escape(title)}</title><style>{style}</style>'
    return "\n".join([f'<!doctype html><html lang="en"><head>{head}</head><body>', *parts, "</body></html>\n"])


def html_table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f'<div class="wide"><table>{line("th", headings)}{"".join(line("td", row) for row in rows)}</table></div>'


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|#&~$]|^[-+=]", r"\\\g<0>", " ".join(text.split()))
