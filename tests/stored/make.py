"""Writes this release's stored workspace: `python -m tests.stored.make`. One that has been released is never remade."""

import contextlib
import json
import os
import shutil
import sqlite3
import tempfile
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import save_file

import histoloop
from histoloop.cli.main import main as command
from histoloop.ledger import Entry
from histoloop_server.orchestrator.database.schema import FORMAT_VERSION
from tests import made
from tests.cells import drawn
from tests.stored import account

_MOST_BYTES = 1_500_000
_PATIENTS = 4
_SIDE_PX, _MARGIN_PX = 160, 32
# One of timm's own test models, for its size.
_DETECTOR = drawn.QUICK | {"backbone": "test_resnet", "first_steps": 100, "steps": 10}


def main():
    archive = Path(__file__).with_name(f"format-{FORMAT_VERSION}.zip")
    # The workspace records where its files were, so that must be nobody's folder.
    with tempfile.TemporaryDirectory(prefix="stored-", dir="/tmp") as name, contextlib.chdir(name):
        os.environ["HISTOLOOP_CACHE"] = str(Path("cache").absolute())
        with histoloop.connect("work") as hl:
            token = _patch_project(hl)
            _cell_project(hl)
            said = {"token": token, "recorded": account.recorded(hl), "audit": hl.access.audit().num_rows}
            if command(["backup", f"stored/{account.WORKSPACE}", "--slides", "--workspace", "work"]):
                raise SystemExit(1)
            said["computed"] = account.computed(hl)
        Path("stored", account.ACCOUNT).write_text(json.dumps(said))
        with zipfile.ZipFile("stored.zip", "w", zipfile.ZIP_LZMA) as zipped:
            for file in sorted(path for path in Path("stored").rglob("*") if path.is_file()):
                zipped.write(file, file.relative_to("stored"))
        if (size := Path("stored.zip").stat().st_size) > _MOST_BYTES:
            raise SystemExit(f"The archive has {size:,} bytes, and the repository keeps it for ever. Make it smaller.")
        shutil.copyfile("stored.zip", archive)
    print(f"Wrote {archive.name}, of {size:,} bytes.")


def _patch_project(hl):
    """Gives the second reader's token."""
    Path("slides").mkdir()
    rows = ["slide,patient,site"]
    for number in range(_PATIENTS):
        # Noise in blocks of 2 px, as it would not compress otherwise.
        pixels = made.striped_slide(_SIDE_PX // 2, _MARGIN_PX // 2, seed=number).repeat(2, 0).repeat(2, 1)
        made.write_slide(Path(f"slides/S{number}.svs"), pixels, reductions=(1,))
        rows.append(f"S{number},P{number},{'north' if number % 2 else 'south'}")
    tiles = made.write_tiles(Path("tiles"), 1)
    Path("manifest.csv").write_text("\n".join(rows + [f"{path},T,south" for path in tiles]))

    encoder = made.write_encoder(Path("encoder"))
    project = hl.create_project(account.PATCHES, made.CLASSES, encoder=encoder, patch_size=32, quality_control=False)
    project.add(["slides", "tiles"], manifest="manifest.csv").wait()
    project.study.hold_out(test={"site": "north"}, validation=0)
    answers = {
        patch.id: tiles.get(patch.source) or made.stripe_of(patch.x, _SIDE_PX, _MARGIN_PX)
        for patch in project.next_batch(14)
    }
    project.label(answers)
    agreed, disputed, mistaken, unsure = list(answers)[:4]
    project.label({mistaken: histoloop.ARTIFACT, unsure: histoloop.UNSURE})
    project.undo(mistaken)
    token = project.access.create_token("second", "annotator")
    # The archive must outlive the longest term that a token can be given.
    with contextlib.closing(sqlite3.connect("work/histoloop.sqlite")) as database, database:
        database.execute("UPDATE grants SET expires_at = ?", [datetime(2200, 1, 1, tzinfo=UTC).timestamp()])
    other = next(name for name in made.CLASSES if name != answers[disputed])
    hl.reader(token).project.label({agreed: answers[agreed], disputed: other})
    Path("labels.csv").write_text("\n".join(["source,label,annotator", *(f"{a},{b},third" for a, b in tiles.items())]))
    project.import_labels("labels.csv")

    model = project.freeze("v1", description="Three colours")
    reads = project.next_reads(18, queue="test")
    project.label({patch.id: made.stripe_of(patch.x, _SIDE_PX, _MARGIN_PX) for patch in reads})
    model.evaluate()
    model.predict("slides/S1.svs").wait()
    project.ledger.write(Entry("note", "first", "open", "topic", "P0", body={"count": 1}, content=b"\x00kept"))
    return token


def _cell_project(hl):
    Path("fields").mkdir()
    truth = {}
    for number in range(6):
        pixels, truth[f"fields/F{number}.png"] = drawn.field(number, 72, fill=0.9)
        # Without the faintest noise, which would not compress.
        Image.fromarray(pixels & 0xF8).save(f"fields/F{number}.png")
    Path("patients.csv").write_text(
        "\n".join(["slide,patient,age", *(f"F{n},C{n // 2},{40 + n // 2}" for n in range(6))])
    )

    project = hl.create_cell_project(account.CELLS, drawn.CLASSES, detector_options=_DETECTOR)
    project.add("fields", manifest="patients.csv").wait()
    ids = {image.source: image.tile_id for image in project.images()}
    *complete, draft, imported, _ = truth
    for source in (*complete, draft):
        field = project.cells.field(ids[source])
        for nucleus in truth[source][: 2 if source == draft else None]:
            field.add(nucleus.label, nucleus.outline)
        (field.save if source == draft else field.complete)(seconds=30)
    shapes = [{"label": each.label, "points": each.outline, "shape_type": "polygon"} for each in truth[imported]]
    Path("drawn.json").write_text(json.dumps({"imagePath": Path(imported).name, "shapes": shapes}))
    project.cells.import_nuclei("drawn.json")

    rng, is_ill = np.random.default_rng(0), np.arange(40) % 2
    abnormal = is_ill * rng.integers(3, 9, 40)
    counts = {"patient": [*map(str, range(40))], "age": rng.uniform(25, 65, 40), "normal": 16 - abnormal}
    counts |= {"suspect": abnormal // 2, "abnormal": abnormal, "label": np.where(is_ill, "positive", "negative")}
    patients = project.screening.compare(pa.table(counts), least_cells=10).model
    project.cells.train().wait()
    for file in Path("work/objects/projects").glob("*/networks/*/*.safetensors"):
        _coarsen(file)
    detector = project.cells.freeze("detector")
    project.cells.freeze("screen", detector=detector, patients=patients).detect().wait()
    detector.delete()


def _coarsen(file):
    """Rounds a network's matrices to four significant bits, in the same format. At full precision they fill 4 MB."""
    with safe_open(file, "numpy") as stored:
        arrays, metadata = {name: stored.get_tensor(name) for name in stored.offset_keys()}, stored.metadata()
    for name, array in arrays.items():
        if array.dtype == np.float32 and array.ndim > 1:
            arrays[name] = ((array.view(np.uint32) + 0x0008_0000) & 0xFFF0_0000).view(np.float32)
    save_file(arrays, file, metadata)


if __name__ == "__main__":
    main()
