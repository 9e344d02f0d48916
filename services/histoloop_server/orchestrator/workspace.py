"""What the orchestrator works with: its database, its store and its workers."""

from pathlib import Path

from histoloop.transport.embedded import DATABASE_FILE
from histoloop_server.orchestrator.database.engine import Database
from histoloop_server.orchestrator.workers.features import Features
from histoloop_server.orchestrator.workers.inference import Inference
from histoloop_server.orchestrator.workers.outliers import Outliers
from histoloop_server.storage.store import STORE_FOLDER, FolderStore, ObjectStore


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.database = Database(folder / DATABASE_FILE)
        self.store: ObjectStore = FolderStore(folder / STORE_FOLDER)
        self.features = Features(folder)
        self.inference = Inference(folder)
        self.outliers = Outliers(folder)
        self.workers = (self.features, self.inference, self.outliers)

    def close(self) -> None:
        # The database first: a job that loses its workers must stay unfinished for the next server, not fail.
        self.database.close()
        for worker in self.workers:
            worker.process.stop()
