"""Diagnosed patients, and their division into folds."""

from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import StratifiedKFold

from histoloop_server.arrays import Floats, Integers, Mask


@dataclass(frozen=True)
class Patients:
    """`features` is (rows, 7), and `groups` is equal for the rows of one patient."""

    features: Floats
    is_positive: Mask
    groups: Integers

    def where(self, is_taken: Mask) -> "Patients":
        return Patients(self.features[is_taken], self.is_positive[is_taken], self.groups[is_taken])

    def folds(self, count: int, seed: int) -> Integers:
        """Each row's fold. Whole patients are shuffled and stratified, so every fold has both classes."""
        _, first_rows, numbers = np.unique(self.groups, return_index=True, return_inverse=True)
        is_ever_positive = np.bincount(numbers, self.is_positive) > 0
        # By appearance, so that the values of the groups decide nothing.
        order = np.argsort(first_rows)
        folds = np.empty(len(order), int)
        splitter = StratifiedKFold(count, shuffle=True, random_state=seed)
        for fold, (_, held_out) in enumerate(splitter.split(order, is_ever_positive[order])):
            folds[order[held_out]] = fold
        return folds[numbers]
