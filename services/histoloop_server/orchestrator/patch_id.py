"""A patch's id: its image's content hash and its rectangle in level-0 pixels."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from histoloop.errors import InvalidInput
from histoloop_server.arrays import Integers

_PATTERN = re.compile(r"([0-9a-f]{32})" + r"-([0-9]{1,9})" * 4 + r"(?:~[0-9a-f]{20})?")


class PatchId(NamedTuple):
    image_id: str
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def parse(cls, text: str) -> "PatchId":
        """A blind read's id ends in a ticket, which is left out."""
        match = _PATTERN.fullmatch(text)
        if match is None:
            raise InvalidInput(
                f"{text[:100]!r} is not a patch's id. Use a patch's `id`, or the `id` column of a table."
            )
        return cls(match[1], *map(int, match.groups()[1:]))

    def __str__(self) -> str:
        return f"{self.image_id}-{self.x}-{self.y}-{self.width}-{self.height}"


def keys_of(patches: Sequence[PatchId]) -> NDArray[np.uint64]:
    corners = np.array([(patch.x, patch.y) for patch in patches], np.int64).reshape(-1, 2)
    return patch_keys(image_keys_of([patch.image_id for patch in patches]), corners)


def image_keys_of(image_ids: Sequence[str]) -> NDArray[np.uint64]:
    return np.frombuffer(bytes.fromhex("".join(image_ids)), "<u8")[::2]


def patch_keys(image_keys: NDArray[np.uint64], rectangles: Integers) -> NDArray[np.uint64]:
    """A hash of each patch's id: SplitMix64's finaliser, which is one-to-one, of the image and the corner."""
    x, y = rectangles[:, :2].astype(np.uint64).T
    key = image_keys ^ (x << np.uint64(32) | y)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        key = (key ^ key >> np.uint64(shift)) * np.uint64(multiplier)
    return np.asarray(key)
