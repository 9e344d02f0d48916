"""A frozen model, its encoder and its card as one ZIP file, and the way back. It holds no code and no pickle."""

import json
import shutil
import tempfile
import zipfile
from dataclasses import asdict, replace
from pathlib import Path

from histoloop.errors import InvalidInput, NotFound
from histoloop_server.orchestrator import messages, projects
from histoloop_server.orchestrator.frozen import records
from histoloop_server.orchestrator.frozen.freezing import fingerprint, housing
from histoloop_server.orchestrator.frozen.predictor import Predictor
from histoloop_server.orchestrator.frozen.records import Frozen
from histoloop_server.orchestrator.projects import Project
from histoloop_server.orchestrator.workspace import Workspace

_FORMAT = 1
_RECORD = "model.json"
_ENCODER = "encoder/"
_ENCRYPTED_FLAG = 1
_DAMAGE = (
    *(zipfile.BadZipFile, EOFError, NotImplementedError),
    *(KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError, NotFound),
)
_DAMAGED = "It is damaged, or is not an archive that Model.save() wrote ({}). Save or copy it again."


def write(workspace: Workspace, frozen: Frozen, key: str) -> None:
    store, predictor = workspace.store, frozen.predictor
    folder = f"encoders/{predictor.project.cut.encoder_id}"
    files = ["manifest.json", *json.loads(store.read(f"{folder}/manifest.json"))["files"]]
    # A project's id never leaves the server.
    record = {"format": _FORMAT, "predictor": predictor.housed("", "").record(), "card": asdict(frozen.card)}
    with tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_RECORD, json.dumps(record))
            for name, source in (_members(predictor) | {_ENCODER + name: f"{folder}/{name}" for name in files}).items():
                with (
                    store.local_path(source).open("rb") as content,
                    archive.open(name, "w", force_zip64=True) as member,
                ):
                    shutil.copyfileobj(content, member)
        file.seek(0)
        store.write(key, file)


def adopt(workspace: Workspace, path: Path, folder_id: str, project_name: str, name: str) -> Frozen:
    staging = f"uploads/unpacked/{folder_id}"
    try:
        frozen = _unpacked(workspace, path, staging)
        return _housed(workspace, frozen, folder_id, project_name or frozen.card.origin, name or frozen.card.name)
    finally:
        workspace.store.delete_below(f"projects/{folder_id}")
        workspace.store.delete_below(staging)


def _unpacked(workspace: Workspace, path: Path, staging: str) -> Frozen:
    """Checked, with its encoder stored, and its objects in the folder of a project that does not exist."""
    store = workspace.store
    try:
        with zipfile.ZipFile(path) as archive:
            _check_stored(archive.infolist(), path.stat().st_size)
            if (record := json.loads(archive.read(_RECORD)))["format"] > _FORMAT:
                raise InvalidInput("A later histoloop wrote it. Upgrade histoloop.")
            predictor = Predictor.from_record(record["predictor"]).housed(staging.rpartition("/")[2], "unpacked")
            encoder = {
                name: f"{staging}/{name.removeprefix(_ENCODER)}"
                for name in archive.namelist()
                if name.startswith(_ENCODER)
            }
            for name, key in (_members(predictor) | encoder).items():
                with archive.open(name) as content:
                    store.write(key, content)
        card = records.card_from(record["card"])
        if fingerprint(store, predictor) != predictor.id or (card.id, card.classes) != (
            predictor.id,
            [*predictor.project.classes],
        ):
            raise ValueError("its content does not match its id")
        if (own := workspace.features.adopt_encoder(staging)).id != predictor.project.cut.encoder_id:
            raise ValueError("its encoder is another model's")
    except _DAMAGE as error:
        raise InvalidInput(_DAMAGED.format(str(error)[:200] or "it ends early")) from error
    return Frozen(replace(predictor, project=replace(predictor.project, encoder=messages.encoder_record(own))), card)


def _check_stored(members: list[zipfile.ZipInfo], size: int) -> None:
    """So that it cannot unpack to more than its own size."""
    if any(member.compress_type != zipfile.ZIP_STORED or member.flag_bits & _ENCRYPTED_FLAG for member in members):
        raise ValueError("it has been compressed or encrypted")
    if sum(member.file_size for member in members) > size or not all(0 <= m.header_offset < size for m in members):
        raise ValueError("its list of files does not fit its size")


def _housed(workspace: Workspace, frozen: Frozen, folder_id: str, project_name: str, name: str) -> Frozen:
    origin = frozen.predictor.project
    with workspace.database.read() as connection:
        host = next((each for each in projects.every(connection) if each.name == project_name), None)
        records.check_name(connection, host.id if host else "", name)
    host = host or projects.create_like(workspace.database, f"{folder_id} project", origin, project_name)
    predictor = replace(frozen.predictor.housed(host.id, folder_id), name=name, class_ids=_class_ids(origin, host))
    with housing(workspace, predictor):
        for member, key in _members(frozen.predictor).items():
            with workspace.store.local_path(key).open("rb") as file:
                workspace.store.write(_members(predictor)[member], file)
        with workspace.database.write() as connection:
            records.add(connection, adopted := Frozen(predictor, replace(frozen.card, name=name)))
    return adopted


def _class_ids(origin: Project, host: Project) -> list[int]:
    ids = {name.casefold(): position for position, name in enumerate(host.classes)}
    if missing := [name for name in origin.classes if name.casefold() not in ids]:
        raise InvalidInput(f"Project {host.name!r} has no class {missing[0]!r}. Add it, or name a new project.")
    if origin.cut != host.cut:
        raise InvalidInput(f"Project {host.name!r} has another encoder, patch size or scale. Name a new project.")
    return [ids[name.casefold()] for name in origin.classes]


def _members(predictor: Predictor) -> dict[str, str]:
    return {
        f"{name}.safetensors": key
        for name, key in (predictor.objects() | {"seen": predictor.model.key("seen")}).items()
    }
