"""What an import did, or in a dry run would do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from histoloop.exchange.extra import needing_files_extra
from histoloop.transport.messages import PathLike


@dataclass(frozen=True)
class ImportReport:
    """Attributes:
    id: For `Project.undo_import`; None after a dry run.
    counts: The labels of each answer.
    replaced: How many of them differ from the same annotator's earlier answer, which undoing brings back.
    small: The points, lines and outlines that cover no patch by half, and label the one that they lie most in.
    unmapped: The names that are no class, with how often each occurs. Only a dry run goes on with any.
    skipped: What labelled nothing, by the reason.
    problems: The files and rows that were left out, each with its cause.
    """

    id: str | None
    counts: dict[str, int]
    replaced: int
    small: int
    unmapped: dict[str, int]
    skipped: dict[str, int]
    problems: list[str]
    _draw: Callable[[Path], list[Path]] = field(repr=False, compare=False)

    def save_overlays(self, folder: PathLike) -> list[Path]:
        """Draw each slide with its outlines and its labelled patches, and return the pictures' paths."""
        with needing_files_extra():
            return self._draw(Path(folder))

    def __str__(self) -> str:
        total = sum(self.counts.values())
        lines = [f"Import {self.id}: {total:,} labels" if self.id else f"Dry run: {total:,} labels"]
        lines += [f"  {count:>7,}  {answer}" for answer, count in self.counts.items()]
        notes = {"labels replace an earlier answer": self.replaced, "shapes were smaller than a patch": self.small}
        lines += [f"{count:,} {what}" for what, count in (notes | self.skipped).items() if count]
        lines += [f"Not a class: {name} ({count:,} times)" for name, count in self.unmapped.items()]
        return "\n".join([*lines, *self.problems])
