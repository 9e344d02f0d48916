"""What the orchestrator works with: its database, its store and its workers."""

import threading
from pathlib import Path

from cachetools import LRUCache

from histoloop.transport.embedded import DATABASE_FILE
from histoloop_server.arrays import Pixels
from histoloop_server.orchestrator.database.engine import Database
from histoloop_server.orchestrator.workers.features import Features
from histoloop_server.orchestrator.workers.generative import Generative
from histoloop_server.orchestrator.workers.inference import Inference
from histoloop_server.orchestrator.workers.outliers import Outliers
from histoloop_server.storage.store import STORE_FOLDER, FolderStore, ObjectStore

_RECENT_PIXEL_BYTES = 256 << 20


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.database = Database(folder / DATABASE_FILE)
        self.store: ObjectStore = FolderStore(folder / STORE_FOLDER)
        self.features = Features(folder)
        self.inference = Inference(folder)
        self.outliers = Outliers(folder)
        self.generative = Generative(folder)
        self.workers = (self.features, self.inference, self.outliers, self.generative)
        # A network that is trained again each round reads the same patches each round.
        self.recent_pixels = LRUCache[object, Pixels](_RECENT_PIXEL_BYTES, getsizeof=lambda patch: patch.nbytes)
        self.recent_lock = threading.Lock()

    def close(self) -> None:
        # The database first: a job that loses its workers must stay unfinished for the next server, not fail.
        self.database.close()
        for worker in self.workers:
            worker.process.stop()
