"""The features service's messages."""

import io
import json
import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from PIL import Image

from histoloop.errors import InvalidInput, UnreadableFile
from histoloop.listing import file_name
from histoloop.transport.tensors import pack, unpack
from histoloop.v1 import features_pb2 as pb
from histoloop.v1 import features_pb2_grpc as rpc
from histoloop.v1 import resources_pb2 as resources
from histoloop_server.features.embedding import embed, embed_pictures
from histoloop_server.features.encoders.bundle import MANIFEST, Choice, Manifest, file_digest
from histoloop_server.features.encoders.preparation import prepare
from histoloop_server.features.encoders.runtimes import Runtime, load_runtime, onnx_device
from histoloop_server.features.images import grid
from histoloop_server.features.images.colour import without_padding
from histoloop_server.features.images.resampling import read_scaled
from histoloop_server.features.images.sources.source import Rectangle
from histoloop_server.features.patches import PatchReader
from histoloop_server.features.shelf import Shelf
from histoloop_server.image_file import Regions
from histoloop_server.observing import stages
from histoloop_server.resizing import resized
from histoloop_server.serving.files import pack_file, unpack_file
from histoloop_server.storage.members import Gathered
from histoloop_server.storage.store import ObjectStore
from histoloop_server.storage.tensors import Shard, read_arrays, write_arrays

Context = grpc.ServicerContext


class FeaturesServicer(rpc.FeaturesServiceServicer):
    def __init__(self, store: ObjectStore, scratch: Path) -> None:
        self._store, self._scratch, self._shelf = store, scratch, Shelf(store, scratch)
        # Someone is waiting to see a patch, so it does not queue behind a shard.
        self._embedding, self._showing = PatchReader(self._shelf), PatchReader(self._shelf)
        self._loaded = lru_cache(maxsize=2)(self._load)
        self._loading = threading.Lock()

    def register(self, server: grpc.Server) -> str:
        rpc.add_FeaturesServiceServicer_to_server(self, server)
        return str(pb.DESCRIPTOR.services_by_name["FeaturesService"].full_name)

    def device(self) -> str:
        return onnx_device()

    def forget(self) -> None:
        self._shelf.clear()

    def PrepareEncoder(self, request: pb.PrepareEncoderRequest, context: Context) -> pb.PrepareEncoderResponse:
        asked = request.choice
        model_args = json.loads(asked.model_args_json or "{}")
        choice = Choice(
            asked.name,
            asked.precision,
            asked.input_px,
            tuple(asked.mean),
            tuple(asked.std),
            tuple(asked.layers),
            model_args,
        )
        if gathered := request.members and Gathered(self._store, self._scratch, request.members):
            choice = replace(choice, name=str(gathered.folder / file_name(asked.name)))
        folder, manifest = prepare(choice, asked.hub_token)
        return pb.PrepareEncoderResponse(encoder=self._keep(folder, manifest))

    def AdoptEncoder(self, request: pb.AdoptEncoderRequest, context: Context) -> pb.AdoptEncoderResponse:
        folder, manifest = self._bundle(request.folder_key)
        if any(file_digest(folder / name) != expected for name, expected in manifest.files.items()):
            raise InvalidInput("Its encoder's files are not the ones that it was made with.")
        load_runtime(folder, manifest)
        return pb.AdoptEncoderResponse(encoder=self._keep(folder, manifest))

    def ExportEncoder(self, request: pb.ExportEncoderRequest, context: Context) -> pb.ExportEncoderResponse:
        from histoloop_server.features.encoders.graph import encoder_graph

        graph = encoder_graph(*self._bundle(f"encoders/{request.encoder_id}"))
        self._store.write(request.graph_key, graph.SerializeToString())
        return pb.ExportEncoderResponse()

    def ProbeFiles(self, request: pb.ProbeFilesRequest, context: Context) -> pb.ProbeFilesResponse:
        response = pb.ProbeFilesResponse()
        for index, (path, members) in enumerate(zip(request.paths, request.members, strict=True)):
            try:
                response.files.append(pack_file(self._shelf.probe(path, members)))
            except UnreadableFile as error:
                response.files.add()
                response.failures.add(index=index, message=str(error))
        return response

    def PlanSlide(self, request: pb.PlanSlideRequest, context: Context) -> pb.PlanSlideResponse:
        if not self._store.exists(request.plan_key):
            file, region = unpack_file(request.file), None
            if request.region_key:
                given = resources.Region.FromString(self._store.read(request.region_key))
                region = grid.Region(given.outline_wkb, given.from_bounds, given.mask_png)
            with self._shelf.opened(file) as source:
                cell = request.patch_width, request.patch_height
                rectangles, overview = grid.plan(source, *cell, region, self._embedding.threads.map)
            self._store.write(request.overview_key, _encoded(overview, "JPEG", quality=90))
            write_arrays(self._store, request.plan_key, {"rectangles": rectangles})
        return pb.PlanSlideResponse(rectangles=pack(read_arrays(self._store, request.plan_key)["rectangles"]))

    def EmbedShard(self, request: pb.EmbedShardRequest, context: Context) -> pb.EmbedShardResponse:
        if self._store.exists(request.shard_key):
            return pb.EmbedShardResponse(quality=pack(read_arrays(self._store, request.shard_key)["quality"]))
        runtime = self._runtime(request.encoder_id)
        regions, turned = _regions(request.regions), np.flatnonzero(unpack(request.turned))
        found = embed(self._embedding, runtime, regions, request.patch_size_px, turned)
        if isinstance(found, dict):
            return pb.EmbedShardResponse(failures=_failures(found))
        shard = Shard(found.embeddings, found.quality, turned, found.turned)
        write_arrays(self._store, request.shard_key, vars(shard))
        stages.count("patches embedded", len(found.embeddings))
        return pb.EmbedShardResponse(quality=pack(found.quality))

    def CutPatches(self, request: pb.CutPatchesRequest, context: Context) -> pb.CutPatchesResponse:
        if side_px := request.side_px:
            batches, failures = self._embedding.map(
                _regions(request.regions),
                request.patch_size_px,
                16,
                lambda some, _: [resized(p, side_px) for p in some],
            )
            patches = None if failures else pack(np.concatenate(batches))
            return pb.CutPatchesResponse(patches=patches, failures=_failures(failures))
        pngs, failures = self._showing.map(
            _regions(request.regions),
            request.patch_size_px,
            1,
            lambda one, _: _encoded(one[0], "PNG", compress_level=1),
        )
        return pb.CutPatchesResponse(pngs=[] if failures else pngs, failures=_failures(failures))

    def EmbedPictures(self, request: pb.EmbedPicturesRequest, context: Context) -> pb.EmbedPicturesResponse:
        embeddings = embed_pictures(self._embedding, self._runtime(request.encoder_id), unpack(request.pictures))
        return pb.EmbedPicturesResponse(embeddings=pack(embeddings))

    def DrawRegion(self, request: pb.DrawRegionRequest, context: Context) -> pb.DrawRegionResponse:
        file = unpack_file(request.file)
        with self._shelf.opened(file) as source:
            picture = read_scaled(source, Rectangle(*request.rectangle), (request.width_px, request.height_px))
            picture = source.to_srgb(picture if file.is_tile else without_padding(picture))
        return pb.DrawRegionResponse(jpeg=_encoded(picture, "JPEG", quality=92, subsampling=0))

    def _runtime(self, encoder_id: str) -> Runtime:
        with self._loading:
            return self._loaded(encoder_id)

    def _load(self, encoder_id: str) -> Runtime:
        return load_runtime(*self._bundle(f"encoders/{encoder_id}"))

    def _bundle(self, folder_key: str) -> tuple[Path, Manifest]:
        manifest = Manifest.from_json(self._store.read(f"{folder_key}/{MANIFEST}"))
        paths = [self._store.local_path(f"{folder_key}/{name}") for name in [MANIFEST, *manifest.files]]
        return paths[0].parent, manifest

    def _keep(self, folder: Path, manifest: Manifest) -> resources.Encoder:
        for name in [*manifest.files, MANIFEST]:
            if not self._store.exists(key := f"encoders/{manifest.id}/{name}"):
                with (folder / name).open("rb") as file:
                    self._store.write(key, file)
        # Images are about to come. If loading fails, it fails again for them, and they report it.
        self._embedding.threads.submit(self._runtime, manifest.id)
        return resources.Encoder(
            id=manifest.id,
            name=manifest.name,
            runtime=manifest.runtime,
            precision=manifest.precision,
            input_px=manifest.preprocessing.input_px,
            dimensions=len(manifest.reference[0]),
            licence=manifest.licence,
            warnings=manifest.warnings,
        )


def _regions(regions: Iterable[pb.Regions]) -> list[Regions]:
    return [Regions(unpack_file(item.file), unpack(item.rectangles)) for item in regions]


def _failures(failures: Mapping[int, str]) -> list[pb.FileFailure]:
    return [pb.FileFailure(index=index, message=message) for index, message in failures.items()]


def _encoded(picture: Image.Image, kind: str, **settings: Any) -> bytes:
    # A file's own text and EXIF can name the patient.
    picture.info.clear()
    picture.save(buffer := io.BytesIO(), kind, **settings)
    return buffer.getvalue()
