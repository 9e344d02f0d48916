"""The product as a stranger gets it: installed elsewhere, with the default encoder, on real tissue."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from PIL import Image

from histoloop.exchange.class_folders import read_class_folders
from histoloop.simulation.curve import learning_curve
from histoloop.simulation.oracle import Oracle
from histoloop.simulation.splits import split
from tests.conftest import ROOT

pytestmark = pytest.mark.slow


def test_a_wheel_installs_as_a_light_client_and_simulates_once_the_services_are_there(tmp_path, tiles, encoder):
    def run(*command, check=True):
        return subprocess.run(command, cwd=tmp_path, check=check, capture_output=True, text=True)

    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    run(sys.executable, "-m", "venv", "env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/histoloop"
    run(python, "-m", "pip", "install", *tmp_path.glob("*.whl"))
    assert "torch" not in run(python, "-m", "pip", "list").stdout
    assert "Only the client is installed" in run(command, "simulate", tiles[0], check=False).stderr

    # This environment's libraries, without its link to the checkout, spare installing torch twice.
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import histoloop_server as s; print(s.__file__)").stdout.startswith(str(site))
    result = run(command, "simulate", tiles[0], "--budget", "20", "--seeds", "1", "--encoder", encoder, "--json")
    assert (site / "histoloop_server/gateway/static/main.js").stat().st_size > 100_000
    assert json.loads(result.stdout)["curves"][0]["mean"] > 0.9


def test_the_quickstart_ends_with_its_two_maps(tmp_path, sample_slide):
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples/quickstart.py", sample_slide, tmp_path], text=True
    )
    paths = [Path(line.partition(":")[2].strip()) for line in output.splitlines()[-2:]]
    assert [path.name for path in paths] == ["sample-classes.png", "sample-uncertainty.png"]
    assert all(Image.open(path).height > 500 for path in paths)


def test_the_defaults_learn_real_tissue_from_a_hundred_labels(hl, public_data):
    classes = read_class_folders(public_data / "kather2016")
    project = hl.create_project("kather", sorted(set(classes.values())))
    parts = split(classes, None, 800, 2000, seed=0)
    oracle = Oracle({file: classes[file] for file in parts.pool})
    *_, last = learning_curve(project, oracle, parts.test, classes, budget=100, batch_size=20)
    assert last.metrics.balanced_accuracy > 0.88
