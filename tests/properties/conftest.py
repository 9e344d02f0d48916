import pytest


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Hypothesis runs a test many times with one fixture, so each input takes the place of the last."""
    folder = tmp_path_factory.mktemp("inputs")

    def write(name, content):
        (folder / name).write_bytes(content)
        return folder / name

    return write
