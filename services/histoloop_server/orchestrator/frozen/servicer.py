"""The public API's messages about frozen models."""

import io
import threading
from dataclasses import asdict

from histoloop.errors import InvalidInput
from histoloop.transport.uploading import BLOCK_BYTES
from histoloop.v1 import models_pb2 as pb
from histoloop_server.orchestrator import projects, uploads
from histoloop_server.orchestrator.calls import Calls, Context, once, while_wanted
from histoloop_server.orchestrator.database.engine import is_repeat
from histoloop_server.orchestrator.frozen import archive, records
from histoloop_server.orchestrator.frozen.freezing import Wish, freeze
from histoloop_server.orchestrator.frozen.predictor import LEAST_CONFIDENCE
from histoloop_server.orchestrator.loop.state import Untrained
from histoloop_server.orchestrator.paging import position_of
from histoloop_server.storage.store import digest

_writing_file = threading.Lock()


class ModelCalls(Calls):
    def FreezeModel(self, request: pb.FreezeModelRequest, context: Context) -> pb.FreezeModelResponse:
        state = self._state(request.project)
        least = request.least_confidence if request.HasField("least_confidence") else LEAST_CONFIDENCE
        folder_id, wish = (
            digest(state.project_id, once(request.request_id)),
            Wish(request.name, request.description, least),
        )
        try:
            with self._jobs.housing_a_model():
                frozen = freeze(state, folder_id, wish, not request.allow_stale, while_wanted(context))
        except Untrained:
            return pb.FreezeModelResponse(training=self._training(state))
        return pb.FreezeModelResponse(model=_card(frozen))

    def ListModels(self, request: pb.ListModelsRequest, context: Context) -> pb.ListModelsResponse:
        with self._database.read() as connection:
            project_id = projects.by_name(connection, request.project).id
            found = (
                [records.by_name(connection, project_id, request.model)]
                if request.model
                else records.every(connection, project_id)
            )
        return pb.ListModelsResponse(models=map(_card, found))

    def DeleteModel(self, request: pb.DeleteModelRequest, context: Context) -> pb.DeleteModelResponse:
        with self._database.write() as connection:
            if is_repeat(connection, once(request.request_id)):
                return pb.DeleteModelResponse()
            predictor = records.by_name(
                connection, projects.by_name(connection, request.project).id, request.model
            ).predictor
            records.remove(connection, predictor)
        self._workspace.store.delete_below(predictor.model.folder)
        return pb.DeleteModelResponse()

    def ReadModelFile(self, request: pb.ReadModelFileRequest, context: Context) -> pb.ReadModelFileResponse:
        if request.format not in ("onnx", "archive"):
            raise InvalidInput(f"There is no format {request.format!r}. Choose onnx or archive.")
        with self._database.read() as connection:
            frozen = records.by_name(connection, projects.by_name(connection, request.project).id, request.model)
        # An archive holds the card, which an evaluation changes.
        own = digest(asdict(frozen.card)) if request.format == "archive" else frozen.card.id
        stamp, _, position = request.page_token.rpartition("-")
        if stamp not in ("", own):
            raise InvalidInput(f"Model {request.model} changed while it was being read. Ask for it again.")
        store, folder = self._workspace.store, f"{frozen.predictor.model.folder}/{request.format}"
        with _writing_file:
            if not store.exists(key := f"{folder}/{own}"):
                # Only an export pays for importing ONNX.
                from histoloop_server.orchestrator.frozen import onnx_file

                store.delete_below(folder)
                (onnx_file.write if request.format == "onnx" else archive.write)(self._workspace, frozen, key)
        with store.local_path(key).open("rb") as file:
            file.seek(min(position_of(position), file.seek(0, io.SEEK_END)))
            content, end = file.read(BLOCK_BYTES), file.tell()
            return pb.ReadModelFileResponse(content=content, next_page_token=f"{own}-{end}" if file.read(1) else "")

    def Upload(self, request: pb.UploadRequest, context: Context) -> pb.UploadResponse:
        key = uploads.key_of(request.project and self._project(request.project).id, request.sha256)
        self._jobs.note_upload()
        received = uploads.receive(self._workspace.store, key, request.size_bytes, request.offset, request.content)
        return pb.UploadResponse(received_bytes=received)

    def ImportModel(self, request: pb.ImportModelRequest, context: Context) -> pb.ImportModelResponse:
        store, folder_id = self._workspace.store, digest("import", once(request.request_id))
        key = uploads.key_of(request.upload_project and self._project(request.upload_project).id, request.sha256)
        with self._database.read() as connection:
            frozen = records.by_folder(connection, folder_id)
        try:
            with self._jobs.housing_a_model():
                frozen = frozen or archive.adopt(
                    self._workspace, uploads.path_of(store, key), folder_id, request.project, request.name
                )
        finally:
            store.delete(key)
        with self._database.read() as connection:
            return pb.ImportModelResponse(
                model=_card(frozen), project=projects.by_id(connection, frozen.predictor.project.id).name
            )


def _card(frozen: records.Frozen) -> pb.ModelCard:
    return pb.ModelCard(**asdict(frozen.card))
