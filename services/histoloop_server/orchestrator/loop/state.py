"""What is kept in memory about one project, and brought up to date when it is asked for."""

import logging
import threading
from collections.abc import Sequence
from functools import lru_cache

from histoloop.errors import InvalidInput, NotFound
from histoloop_server.arrays import Integers
from histoloop_server.orchestrator import labels, projects
from histoloop_server.orchestrator.loop import model as models
from histoloop_server.orchestrator.loop.model import Model
from histoloop_server.orchestrator.loop.pool import Pool
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.vectors import Vectors
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.workspace import Workspace

_MOST_OPEN_PROJECTS = 8

_log = logging.getLogger(__name__)


class ProjectStates:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._locks: dict[str, tuple[threading.Lock, threading.Lock]] = {}
        self._open = lru_cache(_MOST_OPEN_PROJECTS)(self._new)

    def __getitem__(self, project_id: str) -> "ProjectState":
        with self._lock:
            return self._open(project_id)

    def _new(self, project_id: str) -> "ProjectState":
        # The locks outlive the caches, as a state may be dropped while a call still uses it.
        locks = self._locks.setdefault(project_id, (threading.Lock(), threading.Lock()))
        return ProjectState(self._workspace, project_id, *locks)


class ProjectState:
    def __init__(
        self, workspace: Workspace, project_id: str, fitting: threading.Lock, offering: threading.Lock
    ) -> None:
        self.workspace = workspace
        self.project_id = project_id
        self.offering = offering
        self._fitting = fitting
        self._loading = threading.Lock()
        self._pool: Pool | None = None
        # A stale model's space may be in use while the next one's is filled.
        self.vectors = lru_cache(2)(lambda pool, space_key: Vectors(workspace.outliers, pool, space_key))

    def snapshot(self) -> Snapshot:
        with self._loading, self.workspace.database.read() as connection:
            project = projects.by_id(connection, self.project_id)
            if self._pool is None or self._pool.version != project.pool_version:
                self._pool = Pool(connection, project)
            return Snapshot(project, self._pool, labels.read(connection, project.id))

    def check_in_pool(self, patches: Sequence[PatchId]) -> None:
        """Does not reload the pool, as an ingest keeps outdating it, unless a patch is missing."""
        if self._pool is None or (self._pool.rows(patches) < 0).any():
            rows_of(self.snapshot(), patches)

    def fresh_model(self, snapshot: Snapshot) -> Model:
        """One that knows all that the snapshot does."""
        if not len(snapshot.pool):
            raise InvalidInput(f"Project {snapshot.project.name!r} has no patches to learn from yet. Add images first.")
        for worker in (self.workspace.outliers, self.workspace.inference):
            worker.process.launch()
        with self._fitting:
            last = self._latest()
            if last and last.knows(snapshot):
                return last
            snapshot = self.snapshot()
            pool = snapshot.pool
            space_key = f"projects/{self.project_id}/spaces/{pool.bank_id}.safetensors"
            if not (last and last.space_key == space_key):
                self.workspace.outliers.fit_space(space_key, pool.table.stored[pool.bank])
            return models.fit(self.workspace, snapshot, self.vectors(pool, space_key), last)

    def last_model(self, snapshot: Snapshot) -> Model:
        """Waits only if there is none yet. If it is stale, the next one is fitted in the background."""
        last = self._latest()
        if last is None:
            return self.fresh_model(snapshot)
        if not last.knows(snapshot) and not self._fitting.locked():
            threading.Thread(target=self._refit, args=[snapshot], daemon=True).start()
        return last

    def _refit(self, snapshot: Snapshot) -> None:
        try:
            self.fresh_model(snapshot)
        except Exception:
            _log.exception("Fitting a model in the background failed")

    def _latest(self) -> Model | None:
        with self.workspace.database.read() as connection:
            return models.latest(connection, self.project_id)


def rows_of(snapshot: Snapshot, patches: Sequence[PatchId]) -> Integers:
    rows = snapshot.pool.rows(patches)
    if (rows < 0).any():
        raise NotFound(
            f"Patch {patches[int(rows.argmin())]} is not in the pool of project {snapshot.project.name!r}. "
            "Add its image first."
        )
    return rows
