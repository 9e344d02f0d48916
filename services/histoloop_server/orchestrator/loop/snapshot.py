"""A project at one moment: its pool, and its answers as rows of that pool."""

from functools import cached_property

import numpy as np

from histoloop.answers import ARTIFACT
from histoloop.records import QUALITY_KINDS
from histoloop_server.arrays import Integers, Mask
from histoloop_server.orchestrator.cases import Split
from histoloop_server.orchestrator.labels import Labels
from histoloop_server.orchestrator.loop import screening
from histoloop_server.orchestrator.loop.pool import Pools
from histoloop_server.orchestrator.patch_table import parquet_of
from histoloop_server.orchestrator.projects import Project


class Snapshot:
    """Attributes:
    pool: With `labels`, as if the held-out cases were not there.
    answered: Every row with an answer, even an unsure or disputed one. Rows ascend here and below.
    classified: The rows with an agreed class, which `targets` gives.
    """

    def __init__(self, project: Project, pools: Pools, all_labels: Labels) -> None:
        self.project, self.pools, self.all_labels = project, pools, all_labels
        self.pool, self.labels = pool, labels = pools["training"], self.labels_of("training")
        rows = pool.rows(list(labels.agreed))
        answers = dict(sorted(pair for pair in zip(rows.tolist(), labels.agreed.values(), strict=True) if pair[0] >= 0))
        classes = {row: answer for row, answer in answers.items() if isinstance(answer, int)}
        self.answered: Integers = np.array(list(answers), np.int64)
        self.artifacts: Integers = np.array([row for row, answer in answers.items() if answer == ARTIFACT], np.int64)
        self.classified: Integers = np.array(list(classes), np.int64)
        self.targets: Integers = np.array(list(classes.values()), np.int64)

    @property
    def is_used_up(self) -> bool:
        return len(self.answered) == len(self.pool)

    def labels_of(self, split: Split) -> Labels:
        cases, given = self.pools.cases, self.all_labels
        if split == "training" and not cases.splits:
            return given
        images = {each for each in {patch.image_id for _, patch in given.log} if cases.split(each) == split}
        return given.about({patch for _, patch in given.log if patch.image_id in images})

    @cached_property
    def distrusted(self) -> Mask:
        return screening.distrusted(
            self.project.classes, self.pool.flags[self.classified], self.pool.flags[self.artifacts]
        )

    @cached_property
    def held(self) -> Integers:
        """The rows that quality control holds back."""
        return np.flatnonzero(self.pool.flags @ self.distrusted)

    def listing(self, rows: Integers) -> bytes:
        """Rows of the whole pool as Parquet, with the quality scores and whether each patch is held back."""
        table = self.pools.whole.table[rows]
        scores = dict(zip(QUALITY_KINDS, (table.quality.T / 255).astype(np.float32), strict=True))
        return parquet_of(table.to_arrow({**scores, "held": self.pools.whole.flags[rows] @ self.distrusted}))

    def rows_except(self, *excluded: Integers) -> Integers:
        kept = np.ones(len(self.pool), bool)
        kept[np.concatenate(excluded)] = False
        return np.flatnonzero(kept)
