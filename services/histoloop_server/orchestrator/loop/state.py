"""What is kept in memory about one project, and brought up to date when it is asked for."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache

from histoloop.errors import InvalidInput, NotFound, Outage
from histoloop_server.arrays import Floats, Integers
from histoloop_server.nuclei import Nuclei
from histoloop_server.observing.stages import stage
from histoloop_server.orchestrator import labels, leases, projects
from histoloop_server.orchestrator.loop import model as models
from histoloop_server.orchestrator.loop.fitting import Fitting
from histoloop_server.orchestrator.loop.model import Model
from histoloop_server.orchestrator.loop.pool import Pool, Pools
from histoloop_server.orchestrator.loop.pruning import prune
from histoloop_server.orchestrator.loop.row_cache import RowCache
from histoloop_server.orchestrator.loop.scorer import Scorer
from histoloop_server.orchestrator.loop.sight import Sight, latents
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.training import networks
from histoloop_server.orchestrator.training.feed import Feed
from histoloop_server.orchestrator.training.stretches import Report
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.recent import Recent

_MOST_OPEN_PROJECTS = 8
_MOST_PROPOSALS = 512

_log = logging.getLogger(__name__)


class Untrained(Exception):
    """The model that was asked for takes a job to train."""


@dataclass(frozen=True)
class Locks:
    fitting: threading.Lock = field(default_factory=threading.Lock)
    training: threading.Lock = field(default_factory=threading.Lock)
    offering: threading.Lock = field(default_factory=threading.Lock)
    sampling: threading.Lock = field(default_factory=threading.Lock)


class ProjectStates:
    """`train_behind` starts a job that replaces a stale model, for a project that trains in jobs."""

    def __init__(self, workspace: Workspace, train_behind: Callable[[Snapshot], None]) -> None:
        self.workspace, self._train_behind = workspace, train_behind
        self._lock = threading.Lock()
        self._locks: dict[str, Locks] = {}
        self._open = lru_cache(_MOST_OPEN_PROJECTS)(self._new)

    def __getitem__(self, project_id: str) -> "ProjectState":
        with self._lock:
            return self._open(project_id)

    @contextmanager
    def still(self, project_id: str) -> Iterator[None]:
        """Nothing is fitted, offered or drawn meanwhile."""
        locks = self[project_id].locks
        with locks.offering, locks.sampling, locks.fitting, locks.training:
            yield

    def forget(self) -> None:
        with self._lock:
            self._open.cache_clear()

    def _new(self, project_id: str) -> "ProjectState":
        # The locks outlive the caches, as a state may be dropped while a call still uses it.
        return ProjectState(self.workspace, project_id, self._locks.setdefault(project_id, Locks()), self._train_behind)


class ProjectState:
    def __init__(
        self, workspace: Workspace, project_id: str, locks: Locks, train_behind: Callable[[Snapshot], None]
    ) -> None:
        self.workspace = workspace
        self.project_id = project_id
        self.locks = locks
        self._train_behind = train_behind
        self._loading = threading.Lock()
        self._pools: Pools | None = None
        self._copies: dict[PatchId, Floats] = {}
        # A stale model's may be in use while the next one's is filled.
        self._sight = lru_cache(2)(self._new_sight)
        # What a detector, by its id, found in a field, and its doubt.
        self.proposals = Recent[tuple[str, PatchId], tuple[Nuclei, float]](_MOST_PROPOSALS)
        self.latents = lru_cache(1)(self._new_latents)

    def snapshot(self) -> Snapshot:
        with self._loading, self.workspace.database.read() as connection:
            project = projects.by_id(connection, self.project_id)
            if self._pools is None or self._pools.whole.version != project.pool_version:
                self._pools = Pools(connection, project)
            return Snapshot(project, self._pools, labels.read(connection, project.id))

    def leased(self) -> dict[PatchId, leases.Holder]:
        """Ask before taking a snapshot: a patch that is answered in between is then in one or the other."""
        with self.workspace.database.read() as connection:
            return leases.active(connection, self.project_id)

    def scorer(self, snapshot: Snapshot, model: Model) -> Scorer:
        return Scorer(self.workspace, snapshot.project, model, self.sight(snapshot.pool, model))

    def sight(self, pool: Pool, model: Model) -> Sight:
        return self._sight(pool, model.space_key, model.classifier_id)

    def frozen_sight(self, pool: Pool, model: Model) -> Sight:
        return self._sight(pool, model.space_key, None)

    def check_in_pool(self, patches: Sequence[PatchId]) -> None:
        """Does not reload the pool, as an ingest keeps outdating it, unless a patch is missing."""
        if self._pools is None or (self._pools.whole.rows(patches) < 0).any():
            _check_known(self.snapshot(), patches)

    def model(self, snapshot: Snapshot, fresh: bool) -> Model:
        """For a caller who waits. Unless `fresh`, a stale one will do, and the next is fitted in the background."""
        snapshot.project.check_classifies_patches()
        self.launch()
        last, in_jobs = self._latest(), snapshot.project.trains_in_jobs
        if last and last.knows(snapshot) and len(snapshot.pool):
            return last
        if fresh or last is None or last.pool_version < snapshot.project.split_version:
            if in_jobs and len(snapshot.pool):
                raise Untrained
            return self.fit(snapshot)
        if in_jobs:
            self._train_behind(snapshot)
        elif not self.locks.fitting.locked():
            threading.Thread(target=self._refit, args=[snapshot], daemon=True).start()
        return last

    def trained_model(self, snapshot: Snapshot, fresh: bool) -> Model:
        """As `model`, for one that is to be judged or kept."""
        snapshot.project.check_classifies_patches()
        if len(set(snapshot.targets.tolist())) < 2:
            raise InvalidInput(
                f"Project {snapshot.project.name!r} has no model yet. Label patches of two classes first."
            )
        return self.model(snapshot, fresh)

    def fit(self, snapshot: Snapshot, report: Report = lambda share: None) -> Model:
        """A model that knows all that the snapshot does."""
        if not len(snapshot.pool):
            raise InvalidInput(f"Project {snapshot.project.name!r} has no patches to learn from yet. Add images first.")
        self.launch()
        with self.locks.fitting, stage("fit model"):
            last = self._latest()
            if last and last.knows(snapshot):
                return last
            prune(self.workspace, self.project_id)
            snapshot = self.snapshot()
            pool = snapshot.pool
            space_key = f"projects/{self.project_id}/spaces/{pool.bank_id}.safetensors"
            if not (last and last.space_key == space_key):
                self.workspace.outliers.fit_space(space_key, pool.table.stored[pool.bank])
            fitting = Fitting(self.workspace, snapshot, self._copies, report)
            trained = fitting.train(self.locks.training)
            return fitting.fit(
                trained, self._sight(pool, space_key, trained.classifier and trained.classifier.id), last
            )

    def launch(self) -> None:
        """Lets the workers that a model needs load meanwhile."""
        for worker in (self.workspace.outliers, self.workspace.inference):
            worker.process.launch()

    def _new_sight(self, pool: Pool, space_key: str, classifier_id: str | None) -> Sight:
        project, classifier = self._project(), networks.of_model(self.workspace, self.project_id, classifier_id)
        return Sight(self.workspace, project, Feed.of_pool(self.workspace, project, pool.table), space_key, classifier)

    def _new_latents(self, pool: Pool, autoencoder_id: str | None) -> RowCache | None:
        autoencoder = networks.of_model(self.workspace, self.project_id, autoencoder_id)
        feed = Feed.of_pool(self.workspace, self._project(), pool.table)
        return latents(self.workspace, feed, autoencoder) if autoencoder else None

    def _refit(self, snapshot: Snapshot) -> None:
        try:
            self.fit(snapshot)
        except Outage:
            _log.warning("Fitting a model in the background met an outage")
        except Exception:
            _log.exception("Fitting a model in the background failed")

    def _project(self) -> projects.Project:
        with self.workspace.database.read() as connection:
            return projects.by_id(connection, self.project_id)

    def _latest(self) -> Model | None:
        with self.workspace.database.read() as connection:
            return models.latest(connection, self.project_id)


def rows_of(snapshot: Snapshot, patches: Sequence[PatchId]) -> Integers:
    """In the pool that trains."""
    if ((rows := snapshot.pool.rows(patches)) < 0).any():
        _check_known(snapshot, patches)
        raise InvalidInput(
            f"Patch {patches[int(rows.argmin())]} is held out, and must not guide training. Choose another."
        )
    return rows


def _check_known(snapshot: Snapshot, patches: Sequence[PatchId]) -> None:
    if ((rows := snapshot.pools.whole.rows(patches)) < 0).any():
        raise NotFound(
            f"Patch {patches[int(rows.argmin())]} is not in the pool of project {snapshot.project.name!r}. "
            "Add its image first."
        )
