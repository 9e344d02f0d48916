"""The orchestrator's values to and from the public API's messages."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from google.protobuf import json_format

from histoloop.v1 import resources_pb2 as pb
from histoloop_server.orchestrator.jobs.records import Input, Job, Outcome, Source
from histoloop_server.orchestrator.loop.batches import ScoredPatch
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.projects import Project


def encoder_record(encoder: pb.Encoder) -> Mapping[str, Any]:
    return json_format.MessageToDict(encoder, preserving_proto_field_name=True)


def project(value: Project) -> pb.Project:
    return pb.Project(
        name=value.name,
        classes=[pb.Class(id=i, name=name, colour=value.colours[i]) for i, name in enumerate(value.classes)],
        strategy=value.strategy,
        strategy_options=value.strategy_options,
        learner=value.learner,
        encoder=pb.Encoder(**value.encoder),
        patch_size_px=value.patch_size_px,
        mpp=value.mpp,
        seed=value.seed,
    )


def patch(
    patch_id: PatchId, source: str, predicted: str | None = None, scores: Mapping[str, float] | None = None
) -> pb.Patch:
    _, x, y, width, height = patch_id
    return pb.Patch(
        id=str(patch_id),
        source=source,
        x=x,
        y=y,
        width=width,
        height=height,
        predicted=predicted or "",
        scores=scores,
    )


def scored(patches: Iterable[ScoredPatch]) -> list[pb.Patch]:
    return [patch(each.id, each.source, each.predicted, each.scores) for each in patches]


def sources(given: Iterable[pb.Source]) -> list[Source]:
    return [Source(source.given, source.path, source.mpp) for source in given]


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
    )


def job_input(item: Input) -> pb.JobInput:
    values = {field.name: getattr(item, field.name) for field in pb.JobInput.DESCRIPTOR.fields}
    values["outcome"] = f"OUTCOME_{item.outcome.upper()}"
    return pb.JobInput(**values)


def outcome(value: pb.Outcome.ValueType) -> Outcome | None:
    return cast(Outcome, pb.Outcome.Name(value).removeprefix("OUTCOME_").lower()) if value else None
