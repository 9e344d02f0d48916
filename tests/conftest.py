import json
import os
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

import histoloop
from tests import made

ROOT = Path(__file__).resolve().parent.parent

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

# Files are dealt to the test processes in order, and one of these at the end would leave the other process idle.
_LONGEST_FILES = ("system/test_training", "cluster/test_faults", "system/test_models", "system/test_loop")
_LONGEST_FILES += ("system/test_manual", "system/test_study", "system/test_release", "system/test_processes")


def pytest_collection_modifyitems(items):
    ranks = {f"tests/{name}.py": rank for rank, name in enumerate(_LONGEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.nodeid.partition("::")[0], len(ranks)))


@pytest.fixture(scope="module")
def one_core():
    """For torch in this process. Its threads would spin, waiting for a core that the other tests have."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HISTOLOOP_THREADS", "1")
        yield


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Every run converts its encoders afresh, and leaves the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HISTOLOOP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("HISTOLOOP_WORKSPACE", raising=False)
        yield


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("HISTOLOOP_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; HISTOLOOP_TEST_DATA names their folder")
    return folder


@pytest.fixture(scope="session")
def worked_examples(public_data):
    cases = json.loads((public_data.parent / "vectors.json").read_text())["cases"]
    return {case["id"]: (case["input"], case["expected"]) for case in cases}


@pytest.fixture(scope="session")
def sample_slide():
    path = ROOT / "build" / "demo" / "sample.svs"
    if not path.is_file():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the sample slide is absent; `make test` fetches it")
    return path


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return made.write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def tiles(tmp_path_factory):
    """A folder of 120 tiles, and each one's class."""
    folder = tmp_path_factory.mktemp("tiles")
    return folder, made.write_tiles(folder, 40)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture(scope="module")
def hl(workspace):
    with histoloop.connect(workspace) as client:
        yield client


@pytest.fixture
def new_project(hl, encoder):
    def create(classes=made.CLASSES, **settings):
        return hl.create_project(
            uuid.uuid4().hex, classes, **{"encoder": encoder, "patch_size": 32, "quality_control": False, **settings}
        )

    return create


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """The folder of ten patients' slides, and their manifest."""
    folder = tmp_path_factory.mktemp("cohort")
    return folder / "slides", made.write_cohort(folder)


@pytest.fixture
def new_study(new_project, cohort):
    """A project of that cohort, with three patients held out for testing and two for validation."""

    def create(labels=30, **settings):
        project = new_project(**settings)
        project.add(cohort[0], manifest=cohort[1]).wait()
        project.study.hold_out(0.3, 0.2)
        if labels:
            project.label(made.cohort_answers(project, project.next_batch(labels)))
        return project

    return create
