from collections import Counter
from pathlib import Path

import pytest

import histoloop
from histoloop.simulation.splits import groups_of, split

CLASSES = {f"data/{name}/s{i % 10}_{i}.png": name for name, count in (("a", 300), ("b", 100)) for i in range(count)}


def test_a_random_split_keeps_each_classs_share():
    parts = split(CLASSES, None, 80, 200, seed=0)
    assert Counter(CLASSES[file] for file in parts.test) == {"a": 60, "b": 20}
    assert len(parts.pool) == 200
    assert not set(parts.pool) & set(parts.test)
    assert parts.test != split(CLASSES, None, 80, 200, seed=1).test


def test_five_seeds_hold_out_each_of_ten_slides_once():
    groups, held_out = groups_of(list(CLASSES), Path("data"), r"s(\d)_"), []
    for seed in range(5):
        parts = split(CLASSES, groups, 0.2, None, seed)
        tested = {groups[file] for file in parts.test}
        assert not tested & {groups[file] for file in parts.pool}
        held_out += tested
    assert sorted(held_out) == list("0123456789")


@pytest.mark.parametrize(
    ("pattern", "message"), [("(", "not a regular"), ("s1_", "matches nothing"), ("png", "only one")]
)
def test_a_bad_pattern_is_explained(pattern, message):
    with pytest.raises(histoloop.InvalidInput, match=message):
        groups_of(list(CLASSES), Path("data"), pattern)
