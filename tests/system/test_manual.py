"""The manual's examples, taken from its fenced blocks and run in order on generated files; and its links."""

import ast
import contextlib
import csv
import json
import re
import shlex
import subprocess
import urllib.request
import webbrowser
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openpyxl
import pytest
from PIL import Image

import histoloop
from benchmarks import reader
from histoloop.cli import label as label_command
from histoloop.cli.main import _parser, main
from histoloop_server.hospital import site
from histoloop_server.hospital.hl7 import orders
from tests import made
from tests.cells import drawn
from tests.conftest import ROOT
from tests.features.test_encoders import save_timm_model

pytestmark = pytest.mark.slow

PAGES = {path.name: path for path in sorted([*ROOT.glob("docs/*.md"), ROOT / "README.md", ROOT / "CONTRIBUTING.md"])}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

# Examples that are only parsed, by how they begin. Every other one is run.
NOT_RUN = {
    "pip install ": "installs gigabytes; test_release.py installs a wheel",
    "make ": "runs these tests, or the demo that test_release.py runs",
    "docker ": "needs a container engine",
    "helm ": "needs a cluster",
    "deploy/prepare.sh ": "writes into the checkout; the cluster's tests run a copy",
    "HISTOLOOP_TOKEN=... histoloop serve ": "holds a fixed port until it is stopped",
    'hl = histoloop.connect("grpcs://': "needs a cluster",
    "histoloop bundle ": "downloads models",
    'hl.create_project("a", classes, encoder="resnet50': "downloads a model",
    'hl.create_project("b", classes, encoder="facebook/': "downloads a model",
    'hl.create_project("e", classes, encoder=histoloop.Encoder("resnet18"': "downloads a model",
    'histoloop.Encoder("MahmoodLab/UNI"': "is a gated model",
    "histoloop hospital check ": "needs a PACS and a LIS",
    "histoloop hospital run ": "needs a PACS and a LIS",
    "pacs = histoloop.DicomWeb(": "needs a PACS",
    "project.add(pacs.": "needs a PACS",
    "model.predict(pacs.": "needs a PACS",
    "PACS, LIS ──": "is a diagram",
}


class Example(NamedTuple):
    """One statement of Python, one command, or a whole block of another kind."""

    kind: str
    text: str

    @property
    def is_run(self):
        return not self.text.startswith(tuple(NOT_RUN))


def examples(page):
    for kind, block in FENCE.findall(PAGES[page].read_text()):
        if kind == "python":
            yield from (Example(kind, ast.get_source_segment(block, each)) for each in ast.parse(block).body)
        elif block.startswith("MSH|"):
            yield Example("hl7", block)
        elif kind:
            yield Example(kind, block)
        else:
            yield from (Example("command", line.strip()) for line in block.splitlines() if line.strip())


@pytest.fixture(scope="module", autouse=True)
def brief_defaults(encoder):
    """The one place where the examples do not run as a reader's would.

    To take seconds and download nothing, the default encoder is a tiny one on small patches, networks start from
    nothing and train for a few steps, and simulations have one seed, two small rounds, and two strategies for `all`.
    """
    patches, cells = histoloop.Client.create_project, histoloop.Client.create_cell_project

    def create_project(self, name, classes, **given):
        if given.get("encoder") in (None, histoloop.Encoder()):
            given["encoder"] = encoder
        given["patch_size"] = given.get("patch_size") or 32
        brief = {
            "gan_options": {"input_px": 16, "width": 4, "first_steps": 5, "steps": 2},
            "autoencoder_options": {"input_px": 32, "epochs": 1},
        }
        if given.get("learner") == "end-to-end":
            brief["learner_options"] = {"pretrained": False, "input_px": 32, "epochs": 1}
        given |= {kind: options | dict(given.get(kind) or {}) for kind, options in brief.items()}
        return patches(self, name, classes, **given)

    def create_cell_project(self, name, classes, **given):
        brief = drawn.QUICK | {"backbone": "test_resnet", "first_steps": 40, "steps": 2}
        return cells(self, name, classes, **given | {"detector_options": brief | given.get("detector_options", {})})

    def command(words):
        if words[0] != "simulate":
            return words
        brief = ["--seeds", "1", "--budget", "8", "--batch-size", "4", "--pool-size", "15"]
        return ["focus,margin" if word == "all" else word for word in words] + brief

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(histoloop.Client, "create_project", create_project)
        patch.setattr(histoloop.Client, "create_cell_project", create_cell_project)
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield command


def ask(image):
    colour = np.asarray(image).mean(axis=(0, 1))
    return min(made.COLOURS, key=lambda name: np.linalg.norm(colour - made.COLOURS[name]))


def answer(project, patches):
    project.label({patch.id: ask(patch.image()) for patch in patches})


def write_slides():
    """slides/ with its manifest in two formats, new/, and annotations/ of the first slide."""
    manifest = made.write_cohort(Path()).read_text().replace(",P009,", ",P0421,")
    Path("slides.csv").write_text(manifest)
    book = openpyxl.Workbook()
    for row in csv.reader(manifest.splitlines()):
        book.active.append(row)
    book.save("cohort.xlsx")
    made.write_cohort(Path("others"), patients=1, seed=1)
    Path("others/slides/P100-1.svs").unlink()
    Path("others/slides").rename("new")
    boxes = {"CaP": [[64, 64], [128, 256]], "ROI": [[192, 64], [256, 256]]}
    write_drawing("P000-0.svs", [(name, corners, "rectangle") for name, corners in boxes.items()])


def write_tiles():
    for number, path in enumerate(map(Path, made.write_tiles(Path("tiles"), 15))):
        path.rename(path.with_name(f"{number}_CRC-Prim-HE-{number % 5:02}.png"))


def write_fields():
    """fields/ of a patient each, the manifest, their counts, and annotations/. Gives each field's nuclei."""
    Path("fields").mkdir()
    truth, patients, counts = {}, ["slide,patient,age,label"], ["patient,age,normal,suspect,abnormal,label"]
    for number in range(24):
        is_ill, name = number % 2, f"F{number}.png"
        pixels, truth[name] = drawn.field(number, shares=(1, is_ill, is_ill))
        Image.fromarray(pixels).save(f"fields/{name}")
        diagnosis = "positive" if is_ill else "negative"
        patients.append(f"{name},C{number},{30 + number},{diagnosis}")
        counts.append(f"C{number},{30 + number},6000,{20 * is_ill},{number * is_ill},{diagnosis}")
        write_drawing(name, [(each.label.replace("abnormal", "yang"), each.outline, "polygon") for each in truth[name]])
    Path("patients.csv").write_text("\n".join(patients))
    Path("counts.csv").write_text("\n".join(counts))
    return truth


def write_drawing(image, shapes):
    Path("annotations").mkdir(exist_ok=True)
    shapes = [{"label": name, "points": points, "shape_type": kind} for name, points, kind in shapes]
    Path("annotations", image).with_suffix(".json").write_text(json.dumps({"imagePath": image, "shapes": shapes}))


def prepare(page, hl):
    """Writes the files that a page takes for granted, and gives the names that it leaves to the reader."""
    names = {"histoloop": histoloop, "hl": hl, "ask": ask, "classes": made.CLASSES}
    if page == "cells.md":
        truth = write_fields()

        def correct(field):
            """What is left in annotations/ is of the other fields."""
            reader.correct(field, truth[Path(field.source).name])
            Path("annotations", Path(field.source).name).with_suffix(".json").unlink()

        return names | {"correct": correct}
    write_slides()
    write_tiles()
    if page == "encoders.md":
        made.write_encoder(Path()).rename("mine.onnx")
        Path("models").mkdir()
        save_timm_model(Path("models/mine"))
    if page in ("evaluation.md", "hospital.md", "images.md", "labels.md", "models.md", "operations.md", "training.md"):
        project = names["project"] = hl.create_project("colon", made.CLASSES)
    if page in ("labels.md", "models.md", "operations.md", "training.md"):
        project.add("slides", manifest="slides.csv").wait()
        answer(project, batch := project.next_batch(30))
        names |= {"batch": batch, "patches": np.stack([patch.image() for patch in batch[:2]])}
    return names


# What the reader has done between two examples, by how the second begins.
MEANWHILE = {
    "...": lambda names: answer(names["project"], names["project"].next_batch(30)),
    "histoloop label --project cervix": lambda names: names["hl"].create_cell_project("cervix", drawn.CLASSES),
}


@pytest.fixture
def folder(hl, workspace, tmp_path, monkeypatch):
    """The working folder of one page. Its workspaces are the module's, emptied, to spare starting the services."""
    for project in hl.projects():
        hl.delete_project(project.name)
    for name in ("work", "histoloop-workspace"):
        (tmp_path / name).symlink_to(workspace)
    monkeypatch.setenv("HISTOLOOP_WORKSPACE", str(workspace))
    monkeypatch.setenv("PACS_TOKEN", "unused")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sitting(hl, monkeypatch):
    """In place of a person at the page: it loads the page, answers each queue through the SDK, and presses Ctrl-C."""
    gateway = label_command._gateway

    def browse(link):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link) as page:
            assert b"<html" in page.read()

    def sit():
        for project in hl.projects():
            if not project.is_about_cells:
                answer(project, project.next_batch(20))
                for queue in project.status().held_out:
                    answer(project, project.next_reads(20, queue=queue))
        raise KeyboardInterrupt

    @contextlib.contextmanager
    def attended(*arguments):
        with gateway(*arguments) as (address, _):
            yield address, sit

    monkeypatch.setattr(webbrowser, "open", browse)
    monkeypatch.setattr(label_command, "_gateway", attended)


def run(example, names, brief):
    if example.kind == "python":
        exec(example.text, names)
    elif example.kind == "toml":
        # A page's later blocks add to its first.
        with Path("site.toml").open("a") as file:
            file.write(example.text)
        assert site.read(Path("site.toml")).routes
    elif example.kind == "hl7":
        assert orders.parse(example.text.encode(), orders.Fields()).orders
    else:
        _, *words = shlex.split(example.text, comments=True)
        words = [names["project"].imports()[-1].id if word == "ID" else word for word in words]
        assert main(brief(words)) == 0


def unaccounted(page):
    """What is not listed, and either has no way to be run or would reach beyond this machine."""
    return [
        example.text
        for example in examples(page)
        if example.is_run
        and example.kind not in ("toml", "hl7")
        and (
            not (example.kind == "python" or (example.kind == "command" and example.text.startswith("histoloop ")))
            or re.search(r"\w://", re.sub(r" # .*", "", example.text))
        )
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if any(each.is_run for each in examples(page))])
@pytest.mark.usefixtures("folder", "sitting")
def test_a_pages_examples_run(page, hl, brief_defaults):
    assert unaccounted(page) == [], "list these in NOT_RUN, with a reason"
    names = prepare(page, hl)
    for example in filter(lambda each: each.is_run, examples(page)):
        print(">>>", example.text)
        for start, act in MEANWHILE.items():
            if example.text.startswith(start):
                act(names)
        run(example, names, brief_defaults)
    if names["hl"] is not hl:
        names["hl"].close()


def test_the_other_examples_parse():
    for example in (each for page in PAGES for each in examples(page) if not each.is_run):
        if example.kind == "python":
            compile(example.text, "the manual", "exec")
        elif example.kind == "command":
            subprocess.run(["bash", "-n", "-c", example.text], check=True)
            words = shlex.split(example.text, comments=True)
            while re.match(r"[A-Z_]+=", words[0]):
                del words[0]
            if words[0] == "histoloop":
                _parser().parse_args(words[1:])
            if words[0] == "make":
                assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text(), example.text
            assert all((ROOT / word).exists() for word in words if word.startswith("deploy/")), example.text


def test_every_block_is_found_and_nothing_is_listed_in_vain():
    for page, path in PAGES.items():
        assert not re.search(r"^\s*(```|~~~)", FENCE.sub("", path.read_text()), re.MULTILINE), page
    texts = [example.text for page in PAGES for example in examples(page)]
    assert [start for start in (*NOT_RUN, *MEANWHILE) if not any(text.startswith(start) for text in texts)] == []


def prose(path):
    return FENCE.sub("", path.read_text())


def links(path):
    return re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", prose(path))


def anchors(path):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_and_anchors_resolve():
    broken = []
    for path in (*PAGES.values(), ROOT / "CHANGELOG.md"):
        for file, anchor in links(path):
            target = path.parent / file if file else path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{path.name}: {file}#{anchor}")
    assert broken == []


def test_the_readme_names_every_page():
    assert {f"docs/{path.name}" for path in ROOT.glob("docs/*.md")} <= {file for file, _ in links(PAGES["README.md"])}
