import pytest
from PIL import Image

import histoloop
from histoloop.cli.main import main
from tests import made
from tests.cells import drawn
from tests.cells.test_loop import complete
from tests.cluster.servers import Cluster

pytestmark = [pytest.mark.cluster, pytest.mark.cells]


def seen(project):
    model = project.cells.model("one")
    return model.id, [(field.id, field.state, field.nuclei) for field in project.cells.fields()]


def test_a_cell_loop_runs_on_the_stores_and_a_backup_restores_its_fields_and_model(tmp_path):
    truth, (pixels, nuclei) = {}, drawn.field(99, 480)
    for number in range(6):
        path = str(tmp_path / f"{number}.png")
        field, truth[path] = drawn.field(number)
        Image.fromarray(field).save(path)
    slide = made.write_slide(tmp_path / "slide.svs", pixels, 0.5, compression=None)
    with Cluster() as cluster:
        assert cluster.stores().run("migrate").returncode == 0
        with cluster.services(gateway=False, workers=("features", "cells")).connect() as hl:
            project = hl.create_cell_project("cells", drawn.CLASSES, detector_options=drawn.QUICK)
            project.add(list(truth)).wait()
            complete(project.cells.next_fields(6), truth)
            found = (job := project.cells.freeze("one").detect(slide)).wait()
            assert len(found) == pytest.approx(len(nuclei), rel=0.05)
            assert {each.label for each in job.gallery(count=5)} == {"abnormal"}
            expected = seen(project)
        assert cluster.run("backup", tmp_path / "backup").returncode == 0

    assert main(["restore", str(tmp_path / "backup"), "--workspace", str(tmp_path / "again")]) == 0
    with histoloop.connect(tmp_path / "again") as hl:
        project = hl.project("cells")
        assert seen(project) == expected
        assert next(project.cells.fields()).image().size == (96, 96)
        again = project.cells.model("one").detect(slide).wait()
        assert again["label"].equals(found["label"])
