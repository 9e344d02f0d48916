"""A study from nothing to a model card, on slides that are assembled from Kather's colorectal tiles.

    python examples/kather_study.py KATHER_FOLDER OUTPUT_FOLDER

The tiles are those of Kather et al. 2016 (doi:10.5281/zenodo.53169, CC BY 4.0). They come from ten patients, and each
patient's tissue is laid out as four small slides. The data set's classes stand in for the pathologist. The sites and
scanners in the manifest are made up, to show how they are reported.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

import histoloop

TILE_PX, MPP, ACROSS = 150, 0.495, 10
CLASSES = ["tumour", "stroma", "complex", "lymphoid", "debris", "mucosa"]
SLIDES_PER_PATIENT = 4
MOST_LABELS = 600

Truth = dict[tuple[str, int, int], str]


def assemble(kather: Path, folder: Path) -> Truth:
    """Writes the slides and their manifest, and gives the class at each slide's x and y."""
    slides: dict[tuple[int, int], list[tuple[Path, str]]] = defaultdict(list)
    rng = np.random.default_rng(0)
    for number, name in enumerate(CLASSES, 1):
        for file in sorted(kather.glob(f"{number:02}_*/*CRC-Prim-HE-*")):
            patient = int(file.name.partition("CRC-Prim-HE-")[2][:2])
            # Tumour is in half of the slides, so that they have a label to learn.
            slides[patient, int(rng.integers(SLIDES_PER_PATIENT // (2 if name == "tumour" else 1)))].append(
                (file, name)
            )
    if not slides:
        sys.exit(f"{kather} does not hold Kather's class folders, such as 01_TUMOR.")
    (folder / "slides").mkdir(parents=True, exist_ok=True)
    rows, truth = [["slide", "patient", "site", "scanner", "label"]], Truth()
    for (patient, number), tiles in sorted(slides.items()):
        name, size = f"P{patient:02}-{number + 1}.svs", (ACROSS + 4, len(tiles) // ACROSS + 5)
        slide = Image.new("RGB", (size[0] * TILE_PX, size[1] * TILE_PX), (243, 243, 243))
        for place, (file, answer) in enumerate(tiles):
            y, x = (TILE_PX * (2 + each) for each in divmod(place, ACROSS))
            with Image.open(file) as tile:
                slide.paste(tile, (x, y))
            truth[name, x, y] = answer
        tifffile.imwrite(
            folder / "slides" / name,
            np.asarray(slide),
            tile=(240, 240),
            compression="jpeg",
            compressionargs={"level": 95},
            description=f"Aperio Image Library\nassembled|MPP = {MPP}",
            metadata=None,
        )
        label = "tumour" if any(answer == "tumour" for _, answer in tiles) else "no tumour"
        rows.append([name, f"P{patient:02}", "north" if patient % 2 else "south", "AB"[number % 2], label])
    with (folder / "manifest.csv").open("w", newline="") as manifest:
        csv.writer(manifest).writerows(rows)
    return truth


def main(kather: str, output: str) -> None:
    folder = Path(output)
    truth = assemble(Path(kather), folder)

    def read(patches: histoloop.Batch) -> None:
        """A blind read has no file name. A person would look at patch.image()."""
        places = {patch.id: (names[patch.id.partition("-")[0]], patch.x, patch.y) for patch in patches}
        project.label({patch: truth.get(place, histoloop.ARTIFACT) for patch, place in places.items()})

    with histoloop.connect(folder / "workspace", annotator="Kather 2016's classes") as hl:
        project = hl.create_project("colon", CLASSES, patch_size=TILE_PX, mpp=MPP)
        added = project.add(folder / "slides", manifest=folder / "manifest.csv").wait()
        names = {image.id: Path(image.source).name for image in project.images()}
        print(f"Added {added.images} slides with {added.patches:,} patches.")

        for case in project.study.hold_out(test=0.3, validation=0.3, stratify=["site"]).to_pylist():
            print(f"  {case['case']} from {case['site']}: {case['split']}")

        for labels in range(20, MOST_LABELS + 1, 20):
            read(project.next_batch(20))
            if labels == 100:
                read(project.next_reads(250, queue="validation"))
            if labels % 100 == 0:
                print(advice := project.study.advice(), end="\n\n")
                if advice.verdict != "continue":
                    break

        model = project.freeze("colon-v1", description="Sorts colorectal H&E tissue into six kinds. An example.")
        read(project.next_reads(400, queue="test"))
        print(model.evaluate(), end="\n\n")

        (job := model.predict()).wait()
        shown = ["case", "split", "tissue_mm2", "share_tumour", "uncertain", "unusual", "predicted"]
        for case in job.cases().select(shown).to_pylist():
            print(
                ", ".join(
                    f"{name} {value:.2f}" if isinstance(value, float) else str(value) for name, value in case.items()
                )
            )
        print(f"Model card: {model.save_card(folder / 'colon-v1.html')}")
        print(f"ONNX file:  {model.export_onnx(folder / 'colon-v1.onnx')}")


if __name__ == "__main__":
    main(*sys.argv[1:])
