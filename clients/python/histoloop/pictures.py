"""The pictures of a project's or a job's images, and the colours of its classes."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from histoloop.answers import ARTIFACT, UNSURE
from histoloop.records import ImageInfo
from histoloop.transport import messages
from histoloop.transport.connection import Connection
from histoloop.v1 import orchestrator_pb2 as pb
from histoloop.v1 import reading_pb2 as reading

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_AT_ONCE = 64


@dataclass(frozen=True)
class Extent:
    """An image's size in level-0 pixels, and its scale, which a tile lacks."""

    width: int
    height: int
    mpp: float | None


@dataclass(frozen=True)
class Pictures:
    connection: Connection
    project: str
    job_id: str = ""

    def patches(self, patch_ids: Sequence[str]) -> Sequence[bytes]:
        """As PNG files, `MOST_AT_ONCE` at a time."""
        request = pb.ReadPatchesRequest(project=self.project, job_id=self.job_id, patch_ids=patch_ids)
        return self.connection.call(lambda api: api.ReadPatches, request).pngs

    def overview(self, image: ImageInfo) -> "Image":
        """The whole of a slide, small; or a tile as it is."""
        from PIL import Image

        if image.mpp is None:
            return Image.open(io.BytesIO(self.patches([image.tile_id])[0]))
        request = pb.ReadOverviewRequest(project=self.project, job_id=self.job_id, image_id=image.id)
        return Image.open(io.BytesIO(self.connection.call(lambda api: api.ReadOverview, request).jpeg))

    def region(self, image_id: str, box: tuple[int, int, int, int], size_px: tuple[int, int]) -> bytes:
        """A JPEG file of any rectangle of an image. `box` is x, y, width and height in level-0 pixels."""
        with messages.arguments_of("region"):
            (x, y, width, height), (across, down) = box, size_px
            request = reading.ReadRegionRequest(
                project=self.project,
                job_id=self.job_id,
                image_id=image_id,
                x=x,
                y=y,
                width=width,
                height=height,
                width_px=across,
                height_px=down,
            )
        return self.connection.call(lambda api: api.ReadRegion, request).jpeg

    def extents(self, image_ids: Iterable[str]) -> dict[str, Extent]:
        """Of those that are in the pool. A patch's id begins with its image's."""
        request = reading.MeasureImagesRequest(project=self.project, image_ids=image_ids)
        found = self.connection.call(lambda api: api.MeasureImages, request).extents
        return {key: Extent(each.width, each.height, each.mpp or None) for key, each in found.items()}

    def colours(self) -> dict[str, str]:
        """Each class's, in order, and then the other answers', as "#rrggbb"."""
        reply = self.connection.call(lambda api: api.GetProject, pb.GetProjectRequest(project=self.project))
        return {each.name: each.colour for each in reply.project.classes} | {ARTIFACT: "#555555", UNSURE: "#aaaaaa"}
