"""Fields and cell models to and from the public API's messages."""

import json
import math
from typing import cast

import numpy as np

from histoloop.cells.nucleus import MOST_VERTICES
from histoloop.errors import InvalidInput
from histoloop.v1 import nuclei_pb2 as pb
from histoloop_server.nuclei import Nuclei
from histoloop_server.orchestrator.cells.detectors import Detector
from histoloop_server.orchestrator.cells.fields import Marks, State, Version
from histoloop_server.orchestrator.cells.saving import Edit
from histoloop_server.orchestrator.cells.settings import grades_by_name
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.projects import Project

_MOST_NUCLEI = 20_000
_LONGEST_EDIT_S = 24 * 3600


def field(version: Version, marks: Marks | None, project: Project, image: Image, split: str) -> pb.Field:
    _, x, y, width, height = version.id
    found = pb.Field(
        id=str(version.id),
        source=image.source,
        x=x,
        y=y,
        width=width,
        height=height,
        mpp=project.mpp if image.file.is_tile else image.file.mpp_x,
        split=split,
        corrections=pb.Corrections(
            **dict(zip(("added", "deleted", "reclassified", "redrawn"), version.corrections, strict=True))
        ),
        counts=dict(zip(project.classes, version.counts, strict=False)),
        **{
            name: getattr(version, name)
            for name in ("state", "version", "annotator", "model", "seconds", "is_imported")
        },
    )
    if marks:
        nuclei = marks.nuclei
        columns = marks.ids.tolist(), nuclei.classes.tolist(), nuclei.centres.tolist(), nuclei.presence.tolist()
        for own_id, target, (x, y), confidence, outline in zip(*columns, nuclei.outlines(), strict=True):
            sure = None if math.isnan(confidence) else confidence
            found.nuclei.add(
                id=own_id, label=project.classes[target], x=x, y=y, outline=outline.ravel().tolist(), confidence=sure
            )
    return found


def edit(given: pb.FieldEdit, project: Project) -> Edit:
    field_id, targets = PatchId.parse(given.id), {name: target for target, name in enumerate(project.classes)}

    def refuse(cause: str) -> InvalidInput:
        return InvalidInput(f"Nothing was saved, as field {field_id} {cause}")

    if given.state not in ("draft", "complete", "skipped") or not 0 <= given.seconds <= _LONGEST_EDIT_S:
        raise refuse("needs the state draft, complete or skipped, and from 0 seconds to a day. Give those.")
    if len(given.nuclei) > _MOST_NUCLEI:
        raise refuse(f"has more than {_MOST_NUCLEI:,} nuclei. Use smaller fields.")
    for each in given.nuclei:
        if each.label not in targets:
            raise refuse(f"has a nucleus of class {each.label[:200]!r}. The classes are: {', '.join(targets)}.")
        if len(each.outline) % 2 or len(each.outline) in (2, 4) or len(each.outline) > 2 * MOST_VERTICES:
            raise refuse(f"has an outline that is not 3 to {MOST_VERTICES:,} pairs of x and y. Draw it again.")
    ids = np.array([each.id for each in given.nuclei], np.int64)
    if len(set(ids.tolist()) - {0}) < len(ids):
        raise refuse("has nuclei without ids of their own. Number them from 1.")
    nuclei = Nuclei.drawn(
        [(each.x, each.y) for each in given.nuclei],
        [targets[each.label] for each in given.nuclei],
        [list(each.outline) for each in given.nuclei],
    )
    nuclei.presence[:] = [each.confidence if each.HasField("confidence") else np.nan for each in given.nuclei]
    middle, half = np.add(field_id[1:3], np.divide(field_id[3:], 2)), np.divide(field_id[3:], 2)
    if not ((np.abs(nuclei.centres - middle) <= half).all() and (np.abs(nuclei.vertices - middle) <= 3 * half).all()):
        raise refuse(
            "has a nucleus outside it. Give level-0 pixels of the image, and mark each in the field with its centre."
        )
    return Edit(field_id, given.version, cast(State, given.state), Marks(ids, nuclei), given.seconds)


def model(detector: Detector) -> pb.CellModel:
    return pb.CellModel(
        id=detector.id,
        grades=grades_by_name(detector.classes, detector.grades),
        detector_options_json=json.dumps(detector.recipe),
        images=len(detector.image_ids),
        patient_model_json=detector.patient_model,
        **{n: getattr(detector, n) for n in ("name", "description", "classes", "fields", "created", "is_flagged")},
    )
