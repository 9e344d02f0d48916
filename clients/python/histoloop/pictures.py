"""The pictures of a project's or a job's images, and the colours of its classes."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from histoloop.answers import ARTIFACT, UNSURE
from histoloop.records import ImageInfo
from histoloop.transport.connection import Connection
from histoloop.v1 import orchestrator_pb2 as pb

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_AT_ONCE = 64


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

    def colours(self) -> dict[str, str]:
        """Each class's, in order, and then the other answers', as "#rrggbb"."""
        reply = self.connection.call(lambda api: api.GetProject, pb.GetProjectRequest(project=self.project))
        return {each.name: each.colour for each in reply.project.classes} | {ARTIFACT: "#555555", UNSURE: "#aaaaaa"}
