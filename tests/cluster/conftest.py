import uuid

import pytest

from tests import made
from tests.cluster.provider import Provider
from tests.cluster.servers import Cluster
from tests.page.conftest import browser  # noqa: F401


@pytest.fixture(scope="package")
def provider():
    yield (started := Provider())
    started.server.shutdown()


@pytest.fixture(scope="package")
def cluster(provider):
    with Cluster() as started:
        (started.folder / "share").mkdir()
        yield started.stores().services(
            features=2,
            HISTOLOOP_ROOTS=f"s3://slides/open,s3://slides/{{project}},s3://histoloop,file://{started.folder}/share",
            HISTOLOOP_OIDC_ISSUER=provider.url,
            HISTOLOOP_OIDC_CLIENT_ID="histoloop",
            OTEL_EXPORTER_OTLP_ENDPOINT=provider.url,
        )


@pytest.fixture(scope="module")
def remote(cluster):
    with cluster.connect() as client:
        yield client


@pytest.fixture
def remote_project(remote, encoder):
    def create(name=None, **settings):
        settings = {"encoder": encoder, "patch_size": 32, "quality_control": False, **settings}
        return remote.create_project(name or uuid.uuid4().hex, made.CLASSES, **settings)

    return create
