"""Calls to the features service."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from histoloop.transport.link import LONG_TIMEOUT_S
from histoloop.transport.tensors import pack, unpack
from histoloop.v1 import features_pb2 as pb
from histoloop.v1.features_pb2_grpc import FeaturesServiceStub
from histoloop.v1.resources_pb2 import Encoder, EncoderChoice
from histoloop_server.arrays import Floats, Integers, Mask, Pixels
from histoloop_server.image_file import ImageFile, Regions
from histoloop_server.orchestrator.cut import Cut
from histoloop_server.orchestrator.workers.worker import Worker
from histoloop_server.serving.files import pack_file, unpack_file


class Features(Worker[FeaturesServiceStub]):
    """Where a method gives failures, they are each file's cause by its position."""

    def __init__(self, workspace: Path, epoch: Callable[[], str]) -> None:
        super().__init__("features", FeaturesServiceStub, workspace, epoch)

    def prepare_encoder(self, choice: EncoderChoice, members: str) -> Encoder:
        request = pb.PrepareEncoderRequest(choice=choice, members=members)
        return self._call(lambda api: api.PrepareEncoder, request, LONG_TIMEOUT_S).encoder

    def adopt_encoder(self, folder_key: str) -> Encoder:
        return self._call(lambda api: api.AdoptEncoder, pb.AdoptEncoderRequest(folder_key=folder_key)).encoder

    def export_encoder(self, encoder_id: str, graph_key: str) -> None:
        request = pb.ExportEncoderRequest(encoder_id=encoder_id, graph_key=graph_key)
        self._call(lambda api: api.ExportEncoder, request)

    def probe(self, paths: Sequence[str], members: Sequence[str]) -> list[ImageFile | str]:
        """Each file, or why it cannot be read."""
        reply = self._call(
            lambda api: api.ProbeFiles, pb.ProbeFilesRequest(paths=paths, members=members), share_of=paths[0]
        )
        failures = _failures(reply.failures)
        return [failures.get(index) or unpack_file(file) for index, file in enumerate(reply.files)]

    def plan(self, file: ImageFile, region_key: str, cut: Cut) -> Integers:
        width, height = cut.cell(file)
        request = pb.PlanSlideRequest(
            file=pack_file(file),
            patch_width=width,
            patch_height=height,
            region_key=region_key,
            plan_key=cut.plan_key(file, region_key),
            overview_key=overview_key(file.id),
        )
        return unpack(self._call(lambda api: api.PlanSlide, request, LONG_TIMEOUT_S, file.path).rectangles)

    def embed(self, regions: Sequence[Regions], turned: Mask, cut: Cut, shard_key: str) -> Integers | dict[int, str]:
        """The patches' quality scores, or else the failures."""
        request = pb.EmbedShardRequest(
            encoder_id=cut.encoder_id,
            patch_size_px=cut.patch_size_px,
            regions=_packed(regions),
            shard_key=shard_key,
            turned=pack(turned.view("u1")),
        )
        reply = self._call(lambda api: api.EmbedShard, request, LONG_TIMEOUT_S, regions[0].file.path)
        return _failures(reply.failures) or unpack(reply.quality)

    def cut_patches(self, regions: Sequence[Regions], patch_size_px: int) -> tuple[Sequence[bytes], dict[int, str]]:
        request = pb.CutPatchesRequest(regions=_packed(regions), patch_size_px=patch_size_px)
        reply = self._call(lambda api: api.CutPatches, request)
        return reply.pngs, _failures(reply.failures)

    def cut_arrays(
        self, regions: Sequence[Regions], patch_size_px: int, side_px: int
    ) -> tuple[Sequence[Pixels], dict[int, str]]:
        request = pb.CutPatchesRequest(regions=_packed(regions), patch_size_px=patch_size_px, side_px=side_px)
        reply = self._call(lambda api: api.CutPatches, request)
        return [] if reply.failures else list(unpack(reply.patches)), _failures(reply.failures)

    def draw_region(self, file: ImageFile, rectangle: Sequence[int], size_px: tuple[int, int]) -> bytes:
        request = pb.DrawRegionRequest(
            file=pack_file(file), rectangle=rectangle, width_px=size_px[0], height_px=size_px[1]
        )
        return self._call(lambda api: api.DrawRegion, request).jpeg

    def embed_pictures(self, encoder_id: str, pictures: Pixels) -> Floats:
        request = pb.EmbedPicturesRequest(encoder_id=encoder_id, pictures=pack(pictures))
        return unpack(self._call(lambda api: api.EmbedPictures, request, LONG_TIMEOUT_S).embeddings)


def overview_key(image_id: str) -> str:
    return f"images/{image_id}/overview.jpg"


def _packed(regions: Sequence[Regions]) -> list[pb.Regions]:
    return [pb.Regions(file=pack_file(item.file), rectangles=pack(item.rectangles)) for item in regions]


def _failures(failures: Iterable[pb.FileFailure]) -> dict[int, str]:
    return {failure.index: failure.message for failure in failures}
