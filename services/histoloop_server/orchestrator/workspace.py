"""What the orchestrator works with: its database, its store and its workers."""

from pathlib import Path

import sqlalchemy as sa

from histoloop.errors import SetupError
from histoloop_server import settings
from histoloop_server.arrays import Pixels
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import Database, open_database
from histoloop_server.orchestrator.workers.cells import Cells
from histoloop_server.orchestrator.workers.features import Features
from histoloop_server.orchestrator.workers.generative import Generative
from histoloop_server.orchestrator.workers.inference import Inference
from histoloop_server.orchestrator.workers.outliers import Outliers
from histoloop_server.patience import patiently
from histoloop_server.recent import Recent
from histoloop_server.storage.opening import open_store
from histoloop_server.storage.scratch import scratch_folder
from histoloop_server.storage.store import ObjectStore

_RECENT_PIXEL_BYTES = 256 << 20


class Workspace:
    """Attributes:
    epoch: Names the last erasure. A worker that has not heard of it must empty its caches.
    """

    def __init__(self, folder: Path) -> None:
        self.database, self.store = open_storage(folder)
        patiently(self.database.claim)
        with self.database.read() as connection:
            self.epoch: str = connection.scalar(sa.select(schema.erasures.c.id).order_by(sa.desc("created_at"))) or ""
        self.features = Features(folder, lambda: self.epoch)
        self.inference = Inference(folder, lambda: self.epoch)
        self.outliers = Outliers(folder, lambda: self.epoch)
        self.generative = Generative(folder, lambda: self.epoch)
        self.cells = Cells(folder, lambda: self.epoch)
        self.workers = (self.features, self.inference, self.outliers, self.generative, self.cells)
        # A network that is trained again each round reads the same patches each round.
        self.recent_pixels = Recent[object, Pixels](_RECENT_PIXEL_BYTES, lambda patch: patch.nbytes)

    def forget(self, epoch: str) -> None:
        self.epoch = epoch
        self.recent_pixels.clear()
        self.store.forget()
        for worker in self.workers:
            worker.process.forget()

    def close(self) -> None:
        # The database first: a job that loses its workers must stay unfinished for the next server, not fail.
        self.database.close()
        for worker in self.workers:
            worker.process.stop()


def open_storage(folder: Path) -> tuple[Database, ObjectStore]:
    """Those that the environment names, or else the folder's own."""
    if bool(settings.text("DATABASE_URL")) != bool(settings.text("S3_URL")):
        raise SetupError(
            "Set both HISTOLOOP_DATABASE_URL and HISTOLOOP_S3_URL, or neither: half would be in a scratch folder."
        )
    store = open_store(folder, scratch_folder(folder))
    patiently(store.create)
    return patiently(lambda: open_database(folder)), store
