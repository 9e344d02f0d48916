"""A patch's id: its image's content hash and its rectangle in level-0 pixels."""

import re
from typing import NamedTuple

from histoloop.errors import InvalidInput

_PATTERN = re.compile(r"([0-9a-f]{32})" + r"-([0-9]{1,9})" * 4)


class PatchId(NamedTuple):
    image_id: str
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def parse(cls, text: str) -> "PatchId":
        match = _PATTERN.fullmatch(text)
        if match is None:
            raise InvalidInput(
                f"{text[:100]!r} is not a patch's id. Use a patch's `id`, or the `id` column of a table."
            )
        return cls(match[1], *map(int, match.groups()[1:]))

    def __str__(self) -> str:
        return f"{self.image_id}-{self.x}-{self.y}-{self.width}-{self.height}"
