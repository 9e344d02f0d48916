"""HL7 v2's delimiters, escapes and character sets.

The libraries' parsers drop segments that they do not expect, and decode escapes without regard to the character set.
"""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import IntEnum
from functools import cached_property

from histoloop.errors import InvalidInput

STRING_LENGTH = 199
CHARSETS = {
    "ASCII": "ascii",
    "UNICODE UTF-8": "utf-8",
    "UTF-8": "utf-8",
    "GB 18030-2000": "gb18030",
    "KS X 1001": "euc-kr",
    "BIG-5": "big5",
} | {f"{prefix}{part}": f"iso8859-{part}" for part in (*range(1, 10), 15) for prefix in ("8859/", "ISO-8859-")}
# In these, the second byte of a character may be that of a delimiter.
_OVERLAPPING = ("BIG-5", "GB 18030-2000")
_DELIMITERS, _LETTERS = "|^~\\&", "FSRET"
_ESCAPES = {code: f"\\X{code:02X}\\" for code in (*range(32), 127)} | {
    ord(delimiter): f"\\{letter}\\" for delimiter, letter in zip(_DELIMITERS, _LETTERS, strict=True)
}

Value = str | tuple["Value", ...] | list[str]
Repetition = list[list[str]]


class Cause(IntEnum):
    """HL7 table 0357."""

    SEGMENT_SEQUENCE_ERROR = 100
    REQUIRED_FIELD_MISSING = 101
    DATA_TYPE_ERROR = 102
    TABLE_VALUE_NOT_FOUND = 103
    UNSUPPORTED_MESSAGE_TYPE = 200
    APPLICATION_INTERNAL_ERROR = 207


class Rejection(InvalidInput):
    """A message cannot be taken. The text names fields, never their values."""

    def __init__(self, text: str, cause: Cause = Cause.SEGMENT_SEQUENCE_ERROR) -> None:
        super().__init__(text)
        self.cause = cause


@dataclass(frozen=True, eq=False, repr=False)
class Segment:
    """Attributes:
    fields: Still escaped, each at its number, after the segment's name.
    """

    fields: list[str]
    delimiters: str
    codec: str

    @property
    def name(self) -> str:
        return self.fields[0]

    def repetitions(self, number: int) -> list[Repetition]:
        """Kept, since each of a message's orders asks for the patient's fields."""
        if number not in self._split_fields:
            self._split_fields[number] = self._split(number)
        return self._split_fields[number]

    @cached_property
    def _split_fields(self) -> dict[int, list[Repetition]]:
        return {}

    def _split(self, number: int) -> list[Repetition]:
        _, component, repetition, _, subcomponent = tuple(self.delimiters)
        field = self.fields[number] if number < len(self.fields) else ""
        return [
            [[self._plain(leaf) for leaf in part.split(subcomponent)] for part in each.split(component)]
            for each in field.split(repetition)
        ]

    def text(self, number: int, component: int = 1) -> str:
        return at(self.repetitions(number)[0], component)

    def copy(self, number: int) -> Value:
        return tuple(map(tuple, self.repetitions(number)[0]))

    def _plain(self, leaf: str) -> str:
        if self.delimiters[3] not in leaf:
            return "" if leaf == '""' else leaf.strip(" ")
        mark = re.escape(self.delimiters[3])
        known = dict(zip(_LETTERS, self.delimiters, strict=True)) | {".br": "\n", "H": "", "N": ""}

        def unescape(found: re.Match[str]) -> str:
            if re.fullmatch("X([0-9A-Fa-f]{2})+", found[1]):
                return bytes.fromhex(found[1][1:]).decode(self.codec, "replace").replace("\0", "\ufffd")
            return known.get(found[1], found[0])

        return re.sub(f"{mark}([^{mark}]*){mark}", unescape, leaf.strip(" "))


def at(repetition: Repetition, component: int, subcomponent: int = 1) -> str:
    parts = repetition[component - 1] if component <= len(repetition) else []
    return parts[subcomponent - 1] if subcomponent <= len(parts) else ""


def read(text: str, codec: str) -> list[Segment]:
    found = re.match(r"MSH([!-/:-@\[-`{-~]{5})", text)
    if not found or len(set(found[1])) < 5:
        raise Rejection("The message does not begin with MSH and five delimiters. Send one HL7 v2 message a frame.")
    separator, segments = found[1][0], list[Segment]()
    # A line feed that no segment follows is part of a note.
    for line in re.split(rf"\r|\n(?=[A-Z][A-Z0-9]{{2}}{re.escape(separator)})", text):
        if not line.strip():
            continue
        fields = line.strip("\n").split(separator)
        if not re.fullmatch("[A-Z][A-Z0-9]{2}", fields[0]):
            raise Rejection(f"Segment {len(segments) + 1} has no name. Escape the line breaks in text.")
        if fields[0] == "MSH":
            fields.insert(1, separator)
        segments.append(Segment(fields, found[1], codec))
    return segments


def read_header(content: bytes) -> Segment:
    """As Latin-1, which keeps every byte, unless that would cut the declared character set's characters in two."""
    first = re.split(b"[\r\n]", content.removeprefix(codecs.BOM_UTF8).lstrip(), maxsplit=1)[0]
    for charset in _OVERLAPPING:
        if charset.encode() in first.upper():
            with suppress(UnicodeError):
                header = read(first.decode(CHARSETS[charset]), CHARSETS[charset])[0]
                if header.text(18).upper() == charset:
                    return header
    return read(first.decode("latin-1"), "latin-1")[0]


def decode(content: bytes, charset: str) -> tuple[str, str]:
    """The text and its codec: by the byte-order mark, or else MSH-18, or else `charset`."""
    declared = read_header(content).text(18).upper()
    if declared and declared not in CHARSETS:
        advice = "Declare UNICODE UTF-8, 8859/1 or ASCII."
        raise Rejection(f"The character set in MSH-18 is not supported. {advice}", Cause.TABLE_VALUE_NOT_FOUND)
    codec = "utf-8" if content.startswith(codecs.BOM_UTF8) else CHARSETS.get(declared or charset.upper(), charset)
    try:
        if b"\0" not in content:
            return content.removeprefix(codecs.BOM_UTF8).lstrip().decode(codec), codec
    except UnicodeError:
        pass
    raise Rejection(f"The message is not {codec} text. Declare its character set in MSH-18.", Cause.DATA_TYPE_ERROR)


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def segment(name: str, fields: dict[int, Value], length: int = STRING_LENGTH) -> str:
    """Lists are repetitions; tuples are components, then subcomponents. Text over `length` is cut, and marked so."""

    def write(value: Value, separators: str) -> str:
        if isinstance(value, list):
            return "~".join(write(each, separators) for each in value)
        if isinstance(value, tuple):
            return separators[0].join(write(part, separators[1:]) for part in value).rstrip(separators[0])
        if len(escaped := escape(value)) <= length:
            return escaped
        kept = escaped[: length - 3]
        return (kept[: kept.rindex("\\")] if kept.count("\\") % 2 else kept) + "..."

    start, first = ("MSH|^~\\&", 3) if name == "MSH" else (name, 1)
    written = (write(fields.get(number, ""), "^&") for number in range(first, max(fields) + 1))
    return "|".join([start, *written]).rstrip("|") + "\r"


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y%m%d%H%M%S+0000")
