import uuid

import pytest
from PIL import Image

from tests.cells import drawn


@pytest.fixture(scope="session")
def fields(tmp_path_factory):
    """A folder of 24 small images, and each one's nuclei by its path."""
    folder, truth = tmp_path_factory.mktemp("fields"), {}
    for number in range(24):
        pixels, truth[str(folder / f"field{number}.png")] = drawn.field(number)
        Image.fromarray(pixels).save(folder / f"field{number}.png")
    return folder, truth


@pytest.fixture(scope="module")
def new_cell_project(hl):
    def create(classes=drawn.CLASSES, **settings):
        return hl.create_cell_project(uuid.uuid4().hex, classes, **{"detector_options": drawn.QUICK, **settings})

    return create
