"""Reads users' files as bytes, JSON or XML, within the stated limits."""

import io
import json
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from histoloop.errors import InvalidInput

LARGEST_FILE_BYTES = 1 << 30
DEEPEST_XML = 100
MOST_TABLE_CELLS = 50_000_000


def check_readable(path: Path) -> None:
    try:
        size = path.stat().st_size
        path.open("rb").close()
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    except ValueError as error:
        raise InvalidInput(f"{str(path)!r} is not a possible path ({error}). Check it.") from error
    if size > LARGEST_FILE_BYTES:
        raise InvalidInput(f"{path} is larger than 1 GiB, the most that is read. Split it.")


def check_table_size(path: Path, rows: int, columns: int) -> None:
    """A small file can stand for any number of empty or equal cells."""
    if rows * columns > MOST_TABLE_CELLS:
        raise InvalidInput(
            f"{path} has {rows:,} rows of {columns:,} columns, and at most {MOST_TABLE_CELLS:,} cells are read. "
            "Remove the columns that are not needed, or split it."
        )


def read_bytes(path: Path) -> bytes:
    check_readable(path)
    return path.read_bytes()


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not valid JSON ({error}). Export it again.") from error


def parse_xml(content: bytes, name: object) -> Element:
    from defusedxml import DefusedXmlException, ElementTree

    depth, element = 0, Element("")
    try:
        for event, element in ElementTree.iterparse(io.BytesIO(content.lstrip()), ["start", "end"]):  # noqa: B007
            depth += 1 if event == "start" else -1
            if depth > DEEPEST_XML:
                raise InvalidInput(f"{name} is nested more than {DEEPEST_XML} deep, the limit. Export it again.")
    except DefusedXmlException as error:
        raise InvalidInput(f"{name} declares XML entities, which are not read. Export it again.") from error
    except (ParseError, ValueError, LookupError) as error:
        raise InvalidInput(f"{name} is not valid XML ({error}). Export it again.") from error
    # The root ends last.
    return element
