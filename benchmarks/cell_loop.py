"""Three rounds of correcting nuclei through the SDK, with default settings, against marking them all from scratch.

A field is one whole image, so every round's are of tissue that the detector has not seen.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import histoloop
from benchmarks import nuclei_data
from benchmarks.reader import correct

# The paper's rounds have 100, 200 and 150 images.
_SETS = {
    "monuseg": (nuclei_data.monuseg, nuclei_data.MONUSEG_CLASSES, 0.25, (4, 8, 6)),
    "crc": (nuclei_data.crc, nuclei_data.CRC_CLASSES, 0.5, (14, 28, 21)),
}


def run(folder: Path, name: str, strategy: str) -> None:
    read, classes, mpp, rounds = _SETS[name]
    truth = {str(path): nuclei for split in read(folder).values() for path, nuclei in split}
    with tempfile.TemporaryDirectory() as workspace, histoloop.connect(workspace) as hl:
        project = hl.create_cell_project(name, classes, strategy=strategy, mpp=mpp)
        project.add(list(truth)).wait()
        for number, count in enumerate(rounds, 1):
            start = time.perf_counter()
            fields = project.cells.next_fields(count)
            waited_s = time.perf_counter() - start
            for field in fields:
                correct(field, truth[field.source], 3 / mpp)
                field.complete()
            nuclei, made = sum(len(field.nuclei) for field in fields), [field.corrections for field in fields]
            kinds = {kind: sum(getattr(each, kind) for each in made) for kind in vars(made[0])}
            figures = {"data": name, "strategy": strategy, "round": number, "nuclei": nuclei, **kinds}
            figures |= {"times fewer": round(nuclei / sum(kinds.values()), 2), "waited s": round(waited_s)}
            print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the folders monuseg and crchistophenotypes")
    parser.add_argument("--data", nargs="+", choices=_SETS, default=list(_SETS))
    parser.add_argument("--strategy", choices=["focus", "random"], default="focus")
    arguments = parser.parse_args()
    for data in arguments.data:
        run(arguments.folder, data, arguments.strategy)
