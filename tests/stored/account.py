"""What the SDK says of a stored workspace, in plain values."""

import hashlib
import io
import json
from dataclasses import asdict, is_dataclass

import pyarrow as pa
from PIL import Image

ACCOUNT = "account.json"
WORKSPACE = "workspace"
PATCHES, CELLS = "colon", "cervix"
_SETTINGS = ("classes", "strategy", "strategy_options", "learner", "patch_size", "mpp", "seed", "quality_control")
_FIELD = ("id", "source", "x", "y", "width", "height", "state", "version", "annotator", "nuclei", "corrections")
_DETECTOR = ("name", "id", "description", "created", "classes", "grades", "detector_options", "fields", "images")


def recorded(hl):
    """All that is only read, and so must be exactly the same on any machine."""
    colon, cervix = hl.project(PATCHES), hl.project(CELLS)
    jobs = hl.jobs()
    finished = {job.kind: hl.job(job.id) for job in jobs}
    facts = {
        "jobs": jobs,
        "settings": _attributes(colon, _SETTINGS),
        "encoder": colon.encoder,
        "status": colon.status(),
        "images": colon.images(),
        "patches": colon.patches(),
        "pixels": [_digest(patch) for patch in colon.pictures.patches(colon.labels()["id"].to_pylist())],
        "labels": colon.labels(),
        "consensus": colon.labels(consensus=True),
        "disputes": colon.readers.disputes(),
        "imports": colon.imports(),
        "cases": colon.study.cases(),
        "test sample": colon.study.sample("test"),
        "card": colon.model("v1").card(),
        "prediction": finished["predict"].result(),
        "grants": colon.access.grants(),
        "ledger": colon.ledger.get("note", "first"),
        "cell settings": [cervix.classes, cervix.cells.grades, cervix.cells.detector_options],
        "cell images": cervix.images(),
        "fields": [_attributes(field, _FIELD) for field in cervix.cells.fields()],
        "effort": cervix.cells.effort(),
        "cell imports": cervix.imports(),
        "detectors": [_attributes(model, _DETECTOR) for model in cervix.cells.models()],
        "model of patients": cervix.cells.model("screen").patients.to_json(),
        "detection": finished["detect"].result(),
    }
    return _plain(facts)


def computed(hl):
    """What the frozen models give when they run again, which depends a little on the processor."""
    model, screen = hl.project(PATCHES).model("v1"), hl.project(CELLS).cells.model("screen")
    predicting, detecting = model.predict(), screen.detect()
    predictions, nuclei = predicting.wait(), detecting.wait()
    facts = {
        "predictions": predictions.sort_by("id"),
        "slides": predicting.slides(),
        "evaluation": model.evaluate().table(),
        "nuclei": nuclei,
        "patients": detecting.cases(),
    }
    return _plain(facts)


def _attributes(thing, names):
    return {name: getattr(thing, name) for name in names}


def _digest(png):
    return hashlib.sha256(Image.open(io.BytesIO(png)).tobytes()).hexdigest()[:16]


def _plain(facts):
    def converted(value):
        if isinstance(value, pa.Table):
            return value.to_pylist()
        return asdict(value) if is_dataclass(value) else value.hex() if isinstance(value, bytes) else str(value)

    return json.loads(json.dumps(facts, default=converted))
