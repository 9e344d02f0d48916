"""A project at one moment: its pool, and its answers as rows of that pool."""

import numpy as np

from histoloop.answers import ARTIFACT
from histoloop_server.arrays import Integers
from histoloop_server.orchestrator.labels import Labels
from histoloop_server.orchestrator.loop.pool import Pool
from histoloop_server.orchestrator.projects import Project


class Snapshot:
    """Attributes:
    answered: Every row with an answer, even an unsure or disputed one. Rows ascend here and below.
    classified: The rows with an agreed class, which `targets` gives.
    """

    def __init__(self, project: Project, pool: Pool, labels: Labels) -> None:
        self.project, self.pool, self.labels = project, pool, labels
        rows = pool.rows(list(labels.agreed))
        answers = dict(sorted(pair for pair in zip(rows.tolist(), labels.agreed.values(), strict=True) if pair[0] >= 0))
        classes = {row: answer for row, answer in answers.items() if isinstance(answer, int)}
        self.answered: Integers = np.array(list(answers), np.int64)
        self.artifacts: Integers = np.array([row for row, answer in answers.items() if answer == ARTIFACT], np.int64)
        self.classified: Integers = np.array(list(classes), np.int64)
        self.targets: Integers = np.array(list(classes.values()), np.int64)

    def rows_except(self, excluded: Integers) -> Integers:
        kept = np.ones(len(self.pool), bool)
        kept[excluded] = False
        return np.flatnonzero(kept)
