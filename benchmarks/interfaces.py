"""Seconds for each feature through the SDK, the command line and a cluster, on a slide and on one ten times as large.

The cluster is separate processes with MinIO, PostgreSQL and TLS on this machine. Each command starts its own server.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile
from pydicom import uid

import histoloop
from benchmarks import kather, round_speed
from histoloop.exchange.class_folders import read_class_folders
from tests.cluster.servers import Cluster
from tests.hospital.pacs import Orthanc
from tests.hospital.slides import write_scan

SIZES = {"small": 21, "large": 66}
CLASSES = ["a", "b", "c"]
SECONDS: dict[str, dict[str, float]] = defaultdict(dict)


@contextmanager
def timing(feature: str, column: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    SECONDS[feature][column] = round(time.perf_counter() - start, 2)


def answer(project: histoloop.Project, classes: list[str]) -> histoloop.Batch:
    batch = project.next_batch(20)
    project.label({patch: classes[patch.x // 224 % len(classes)] for patch in batch})
    return batch


def through_sdk(hl: histoloop.Client, name: str, slides: Mapping[str, Path], out: Path) -> None:
    cells = hl.create_cell_project(f"cells {name}", ["nucleus"], detector_options={"first_steps": 100}).cells
    hl.project(f"cells {name}").add(slides["small"]).wait(progress=False)
    # A detector's speed depends on how many nuclei it finds, so it learns from dark spots.
    for field in cells.next_fields(2):
        darkness = np.asarray(field.image().convert("L").reduce(8))
        for y, x in np.argwhere(darkness < np.quantile(darkness, 0.1)):
            field.add("nucleus", at=(field.x + 8 * x + 4, field.y + 8 * y + 4))
        field.complete()
    cells.train().wait(progress=False)
    for size, slide in slides.items():
        column, project = f"{name}, {size}", hl.create_project(size, CLASSES)
        with timing("add", column):
            patches = project.add(slide).wait(progress=False).patches
        with timing("first batch", column):
            answer(project, CLASSES)
        with timing("round", column):
            batch = answer(project, CLASSES)
        with timing("similar", column):
            project.similar(batch[0])
        with timing("predict", column):
            (job := project.predict()).wait(progress=False)
        with timing("maps", column):
            job.save_maps(out / "maps")
        with timing("export", column):
            job.export(out / f"{size}.geojson", "geojson")
        with timing("import", column):
            project.import_labels(out / f"{size}.geojson", slide=slide)
        with timing("nuclei", column):
            nuclei = len(cells.detect(slide).wait(progress=False))
        print(f"{column}: {patches:,} patches, {nuclei:,} nuclei", flush=True)


def through_commands(slides: Mapping[str, Path], out: Path) -> None:
    def run(feature: str, size: str, *words: object) -> None:
        with timing(feature, f"commands, {size}"):
            command = [Path(sys.executable).with_name("histoloop"), *map(str, words)]
            subprocess.run(command, check=True, capture_output=True, cwd=out)

    for size, slide in slides.items():
        own = "--workspace", size
        run("--help", size, "--help")
        run("add", size, "add", slide, "--classes", ",".join(CLASSES), *own)
        run("import", size, "import", f"{size}.geojson", "--slide", slide, *own)
        run("predict", size, "predict", "--maps", "", *own)
        run("export", size, "export", "--format", "geojson", *own)
        run("status", size, "status", *own)


def from_pacs(slides: Mapping[str, Path], out: Path) -> None:
    (orthanc := Orthanc(Path(tempfile.mkdtemp(dir=out)))).start()
    try:
        web = histoloop.DicomWeb(orthanc.url, user=orthanc.user, password=orthanc.password)
        for size, slide in slides.items():
            orthanc.store(
                write_scan(out / f"scan-{size}", tifffile.imread(slide), slide=size, syntax=uid.JPEGBaseline8Bit)
            )
            with timing("fetch by DICOMweb", f"SDK, {size}"):
                web.search(ContainerIdentifier=size)[0].save(out / f"fetched-{size}")
    finally:
        orthanc.stop()


def strategies(folder: Path, slide: Path, patches: int) -> None:
    """Those that train no network, on a generated pool."""
    with histoloop.connect(folder) as hl:
        names = [name for name in hl.strategies() if name not in ("alhs", "ohicsa", "gan-bald")]
        for name in names:
            dimensions = hl.create_project(name, round_speed.CLASSES, strategy=name).encoder.dimensions
    round_speed.fill(folder, patches, dimensions, slide, names)
    with histoloop.connect(folder) as hl:
        for name in names:
            project = hl.project(name)
            answer(project, round_speed.CLASSES)
            answer(project, round_speed.CLASSES)
            with timing(f"round of {name}", f"{patches:,} patches"):
                answer(project, round_speed.CLASSES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kather", type=Path)
    classes = read_class_folders(parser.parse_args().kather)
    with tempfile.TemporaryDirectory() as name:
        out, slides = Path(name), {size: Path(name, f"{size}.svs") for size in SIZES}
        for size, across in SIZES.items():
            kather.write_slide(classes, across, slides[size], margin_px=0)
        with histoloop.connect(out / "sdk") as hl:
            through_sdk(hl, "SDK", slides, out)
        through_commands(slides, out)
        with Cluster() as cluster, cluster.stores().services(gateway=False).connect() as hl:
            through_sdk(hl, "cluster", slides, out)
        from_pacs(slides, out)
        strategies(out / "strategies", slides["large"], 100_000)
    for feature, columns in SECONDS.items():
        print(f"{feature}: " + "; ".join(itertools.starmap("{} {}".format, columns.items())))


if __name__ == "__main__":
    main()
