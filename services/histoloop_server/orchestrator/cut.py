"""How images are cut into patches and embedded, and the keys of what that makes."""

from dataclasses import dataclass

from histoloop.errors import InvalidInput
from histoloop.scale import MPP_RANGE, is_plausible
from histoloop_server.image_file import ImageFile
from histoloop_server.storage.store import digest

# Raise this when tissue detection would lay a different grid. Images that are in a pool keep theirs.
_PLAN_VERSION = 1
# A cell project's. Its patches are laid out, and never embedded.
NO_ENCODER = "none"


def checked_scale(patch_size_px: int | None, mpp: float | None) -> tuple[int, float]:
    patch_size_px = 224 if patch_size_px is None else patch_size_px
    mpp = 0.5 if mpp is None else mpp
    if not 16 <= patch_size_px <= 2048:
        raise InvalidInput(f"patch_size is {patch_size_px}. Give a side from 16 to 2048 pixels.")
    return patch_size_px, checked_mpp(mpp)


def checked_mpp(mpp: float) -> float:
    if not is_plausible(mpp):
        raise InvalidInput(f"mpp is {mpp:g}. Give micrometres per pixel {MPP_RANGE}; a 20× scan has about 0.5.")
    return mpp


@dataclass(frozen=True)
class Cut:
    encoder_id: str
    patch_size_px: int
    mpp: float

    def id(self, file: ImageFile, region_key: str) -> str:
        """Equal for cuts that give this file the same embeddings."""
        return (
            self.encoder_id
            if file.is_tile
            else digest(self.encoder_id, self.patch_size_px, self._grid(file, region_key))
        )

    def cell(self, file: ImageFile) -> tuple[int, int]:
        """A patch's width and height in level-0 pixels."""
        if file.is_tile:
            return file.width, file.height
        return round(self.patch_size_px * self.mpp / file.mpp_x), round(self.patch_size_px * self.mpp / file.mpp_y)

    def plan_key(self, file: ImageFile, region_key: str) -> str:
        return f"images/{file.id}/plans/{self._grid(file, region_key)}.safetensors"

    def pack_key(self, tiles: list[ImageFile]) -> str:
        """Tiles share shards, as an object for each would make a large pool slow to read."""
        return f"tiles/{digest(self.encoder_id, [tile.id for tile in tiles])}.safetensors"

    def _grid(self, file: ImageFile, region_key: str) -> str:
        return digest(_PLAN_VERSION, self.cell(file), region_key)


def shard_key(image_id: str, cut_id: str, number: int) -> str:
    return f"images/{image_id}/embeddings/{cut_id}/{number}.safetensors"
