"""A committee of unpruned decision trees, each grown on a bootstrap sample. Each tree's vote is one draw."""

import numpy as np

from histoloop_server.inference.heads.posterior import Forest, TrainingSet


def fit(data: TrainingSet, seed: int, trees: float = 10) -> Forest:
    from sklearn.tree import DecisionTreeClassifier

    rng, grown = np.random.default_rng(seed), []
    for _ in range(int(trees)):
        sample = rng.integers(len(data.targets), size=data.label_count)
        tree = DecisionTreeClassifier(random_state=int(rng.integers(2**31)))
        grown.append(tree.fit(data.labelled.smooth[sample], data.targets[sample]))
    # All trees' nodes are numbered in one row, and a leaf is its own child.
    roots = np.cumsum([0, *(tree.tree_.node_count for tree in grown[:-1])])
    children = []
    for root, tree in zip(roots, grown, strict=True):
        own = np.column_stack([tree.tree_.children_left, tree.tree_.children_right])
        children.append(root + np.where(own < 0, np.arange(len(own))[:, None], own))
    return Forest(
        roots=roots,
        children=np.concatenate(children),
        features=np.concatenate([tree.tree_.feature for tree in grown]).clip(0),
        thresholds=np.concatenate([tree.tree_.threshold for tree in grown]),
        votes=np.concatenate([tree.classes_[tree.tree_.value[:, 0].argmax(axis=1)] for tree in grown]),
    )
