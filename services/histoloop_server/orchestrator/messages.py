"""The orchestrator's values to and from the public API's messages."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from google.protobuf import json_format

from histoloop.errors import InvalidInput
from histoloop.v1 import resources_pb2 as pb
from histoloop.v1.orchestrator_pb2 import CreateProjectRequest, EmbedRequest
from histoloop_server.orchestrator.cells.settings import CellSettings, grades_by_name
from histoloop_server.orchestrator.cut import Cut
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.jobs.records import Input, Job, Outcome
from histoloop_server.orchestrator.learning import Wishes
from histoloop_server.orchestrator.loop.batches import ScoredPatch
from histoloop_server.orchestrator.manifest import Row
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.projects import Project
from histoloop_server.orchestrator.training.gallery import Generated
from histoloop_server.storage.store import ObjectStore


def encoder_record(encoder: pb.Encoder) -> Mapping[str, Any]:
    return json_format.MessageToDict(encoder, preserving_proto_field_name=True)


def options(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text or "{}"))
    except (ValueError, TypeError) as error:
        raise InvalidInput(f"The options are not a JSON object ({error}).") from error


def wishes(request: CreateProjectRequest) -> Wishes:
    return Wishes(
        request.learner or "frozen",
        options(request.learner_options_json),
        list(request.augment.names) if request.HasField("augment") else None,
        options(request.gan_options_json),
        options(request.autoencoder_options_json),
    )


def scale(request: CreateProjectRequest | EmbedRequest) -> tuple[int | None, float | None]:
    return (
        request.patch_size_px if request.HasField("patch_size_px") else None,
        request.mpp if request.HasField("mpp") else None,
    )


def generated(patches: Iterable[Generated]) -> list[pb.GeneratedPatch]:
    return [pb.GeneratedPatch(png=each.png, label=each.label) for each in patches]


def project(value: Project) -> pb.Project:
    learning = value.learning
    return pb.Project(
        name=value.name,
        classes=[pb.Class(id=i, name=name, colour=value.colours[i]) for i, name in enumerate(value.classes)],
        strategy=value.strategy,
        strategy_options_json=json.dumps(value.strategy_options),
        learner=learning.learner,
        augment=learning.augment,
        learner_options_json=json.dumps(learning.wishes().learner_options),
        gan_options_json=json.dumps(vars(learning.gan)),
        autoencoder_options_json=json.dumps(vars(learning.autoencoder)),
        encoder=pb.Encoder(**value.encoder),
        patch_size_px=value.patch_size_px,
        mpp=value.mpp,
        seed=value.seed,
        quality_control=value.quality_control,
        order=[value.classes[target] for target in value.order],
        cells=_cell_settings(value.classes, value.cells) if value.cells else None,
    )


def _cell_settings(classes: Sequence[str], value: CellSettings) -> pb.CellSettings:
    recipe, grades = json.dumps(vars(value.recipe)), grades_by_name(classes, value.known_grades(classes))
    return pb.CellSettings(detector_options_json=recipe, strategy=value.strategy, grades=grades)


def cell_settings(request: CreateProjectRequest) -> CellSettings | None:
    if not request.HasField("cells"):
        return None
    given = request.cells
    return CellSettings.checked(
        request.classes, options(given.detector_options_json), given.strategy or "focus", given.grades
    )


def patch(patch_id: PatchId, source: str) -> pb.Patch:
    _, x, y, width, height = patch_id
    return pb.Patch(id=str(patch_id), source=source, x=x, y=y, width=width, height=height)


def scored(patches: Iterable[ScoredPatch]) -> Iterator[pb.Patch]:
    for each in patches:
        message = patch(each.id, each.source)
        message.MergeFrom(pb.Patch(predicted=each.predicted or "", scores=each.scores, model=each.model))
        yield message


def stored_region(store: ObjectStore, project_id: str, region: pb.Region) -> str:
    """Its key, which is empty if no region was given."""
    if not (content := region.SerializeToString(deterministic=True)):
        return ""
    key = f"projects/{project_id}/regions/{hashlib.sha256(content).hexdigest()[:32]}"
    store.write(key, content)
    return key


def manifest_rows(store: ObjectStore, project_id: str, given: Iterable[pb.ManifestRow]) -> list[Row]:
    return [
        Row(r.slide, r.patient, r.site, r.label, r.mpp, dict(r.columns), stored_region(store, project_id, r.region))
        for r in given
    ]


def image(value: Image, cut: Cut, row: Row | None = None, split: str = "") -> pb.Image:
    file, (patch_width, patch_height) = value.file, cut.cell(value.file)
    return pb.Image(
        id=file.id,
        source=value.source,
        width=file.width,
        height=file.height,
        bounds=[file.bounds_x, file.bounds_y, file.bounds_width, file.bounds_height],
        mpp=file.mpp_x,
        mpp_origin=value.mpp_origin,
        patch_width=patch_width,
        patch_height=patch_height,
        patches=value.patches,
        has_region=bool(value.region_key),
        row=pb.ManifestRow(**{name: cell for name, cell in vars(row).items() if name != "region_key"}) if row else None,
        dicom_json=file.dicom_json,
        split=split,
    )


def job(value: Job, project_name: str) -> pb.Job:
    return pb.Job(
        id=value.id,
        kind=pb.JobKind.Value(f"JOB_KIND_{value.kind.upper()}"),
        state=pb.JobState.Value(f"JOB_STATE_{value.state.upper()}"),
        project=project_name,
        progress=value.progress,
        files=value.files,
        files_failed=value.files_failed,
        patches=value.patches + value.partial_patches,
        error=value.error,
        warning=value.warning,
    )


def job_input(item: Input, cut: Cut) -> pb.JobInput:
    return pb.JobInput(
        position=item.position,
        source=item.source,
        outcome=pb.Outcome.Value(f"OUTCOME_{item.outcome.upper()}"),
        message=item.message,
        patches=item.patches,
        image=image(item.image, cut) if item.image else None,
    )


def outcome(value: pb.Outcome.ValueType) -> Outcome | None:
    return cast(Outcome, pb.Outcome.Name(value).removeprefix("OUTCOME_").lower()) if value else None
