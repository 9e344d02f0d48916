import pytest

from tests.hospital.pacs import Orthanc


@pytest.fixture
def orthanc(tmp_path_factory):
    pacs = Orthanc(tmp_path_factory.mktemp("orthanc"))
    pacs.start()
    yield pacs
    pacs.stop()
