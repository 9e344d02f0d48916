"""The whole loop on one real slide of skin: add it, label a few batches, predict, and draw the maps.

    python examples/quickstart.py sample.svs OUTPUT_FOLDER

The outlines in sample_regions.geojson stand in for the pathologist. They are rough and model-labelled,
so this shows how the loop works, and not how accurate it is.
"""

import json
import sys
import tempfile
from pathlib import Path

from matplotlib.path import Path as Outline

import histoloop

REGIONS = [
    (feature["properties"]["classification"]["name"], Outline(feature["geometry"]["coordinates"][0]))
    for feature in json.loads(Path(__file__).with_name("sample_regions.geojson").read_text())["features"]
]


def ask(patch: histoloop.Patch) -> str:
    """A person would look at patch.image(), and could also answer histoloop.ARTIFACT or histoloop.UNSURE."""
    centre = patch.x + patch.size / 2, patch.y + patch.size / 2
    return next((name for name, outline in REGIONS if outline.contains_point(centre)), "background")


def main(slide: str, output: str) -> None:
    with tempfile.TemporaryDirectory() as workspace, histoloop.connect(workspace) as hl:
        print("Creating the project. The first run downloads and converts the encoder.")
        # The sample is only a millimetre wide, so its patches are smaller than the usual 224 pixels.
        project = hl.create_project("skin", classes=["epithelium", "dermis", "keratin", "background"], patch_size=64)
        print(f"The slide has {project.add(slide).wait().patches} patches of tissue.")

        for number in range(1, 6):
            batch = project.next_batch(15)
            project.label({patch.id: ask(patch) for patch in batch})
            print(f"Round {number}: {project.status().counts}")

        job = project.predict(slide)
        table = job.wait()
        print(f"Predicted {len(table)} patches.")
        class_map, uncertainty_map = job.save_maps(output)
    print(f"Class map:       {class_map.resolve()}")
    print(f"Uncertainty map: {uncertainty_map.resolve()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
