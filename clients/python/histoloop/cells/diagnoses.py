"""Turns a table of diagnosed patients into what a comparison needs. No id is left in that."""

import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from histoloop.cells.counts import AGE, Floats, cell_totals, checked_counts, features_of, is_partial
from histoloop.errors import InputWarning, InvalidInput
from histoloop.names import folded_patient
from histoloop.reports.rendering import counted

Mask = NDArray[np.bool_]
Integers = NDArray[np.integer[Any]]

FOLDS = 10
_POSITIVE = {"positive", "pos", "yang", "1", "1.0", "true", "yes", "abnormal"}
_NEGATIVE = {"negative", "neg", "yin", "0", "0.0", "false", "no", "normal"}
# These must not become negative just because they are not among the positive labels.
_NO_DIAGNOSIS = {"", "?", "na", "n/a", "#n/a", "nan", "null", "unknown", "pending", "unsatisfactory", "inadequate"}
_MOST_NAMED = 10


def prepared(counts: pa.Table, positive: str | Sequence[str] | None = None) -> tuple[Floats, Mask, Integers]:
    """The features (rows, 7), whether each row is positive, and a number that is equal for the rows of one patient.

    Rows with no diagnosis, no cells or `unread` slides are left out, as are those whose `split` is "test". Those with
    few cells stay, as in the paper. If nobody has an age, it is 0 throughout, and the models then ignore it.

    Args:
        positive: The labels that count as positive; all others are negative. Words such as "positive" need no naming.
    """
    counts = checked_counts(counts)
    if "label" not in counts.column_names:
        raise InvalidInput("The counts have no diagnoses. Add a column 'label', or give a label for each whole file.")
    has_label = np.array([_label_key(label or "") not in _NO_DIAGNOSIS for label in counts["label"].to_pylist()], bool)
    if not has_label.any():
        raise InvalidInput("No row of the counts has a diagnosis. Fill in the column 'label'.")
    counts = _kept(counts, has_label, "no diagnosis")
    counts = _kept(counts, cell_totals(counts) > 0, "no cells")
    counts = _kept(counts, ~is_partial(counts), "a slide that could not be read")
    if "split" in counts.column_names:
        is_test = np.array(["test" in str(split).split("; ") for split in counts["split"].to_pylist()], bool)
        counts = _kept(counts, ~is_test, "been held out for testing")
    patients = counts["patient"].to_pylist()
    is_positive = _positives(counts["label"].to_pylist(), positive)
    # In order of appearance: sorted ids would let their spelling decide the folds.
    numbers: dict[str, int] = {}
    groups = np.array(
        [numbers.setdefault(folded_patient(patient.replace("\\", "/")), len(numbers)) for patient in patients], np.int64
    )
    check_enough(is_positive, groups)
    features = features_of(counts)
    if (has_no_age := np.isnan(features[:, AGE])).all():
        warnings.warn("No patient has an age, so the models use the counts alone.", InputWarning, stacklevel=2)
        features[:, AGE] = 0
    elif has_no_age.any():
        # Ages are seldom missing at random, so a stand-in value could give the diagnosis away.
        raise InvalidInput(
            f"The age is missing in {_rows(counts, has_no_age)}. Fill it in, remove those rows, or remove the column "
            "'age' to fit on the counts alone."
        )
    return features, is_positive, groups


def check_enough(is_positive: Mask, groups: Integers) -> None:
    """A patient with any positive row counts as positive."""
    positives = len(np.unique(groups[is_positive]))
    negatives = len(np.unique(groups)) - positives
    if min(positives, negatives) < FOLDS:
        raise InvalidInput(
            f"There are {positives:,} positive and {negatives:,} negative patients, and {FOLDS} folds need at least "
            f"{FOLDS} of each. Add patients, or check which labels count as positive."
        )


def _positives(labels: Sequence[str], positive: str | Sequence[str] | None) -> Mask:
    """A patient whose slides have several labels, joined by semicolons, is positive if any is."""
    parts = [label.split("; ") for label in labels]
    found = {_label_key(label): label for own in parts for label in own if _label_key(label) not in _NO_DIAGNOSIS}
    listing = _some([repr(label) for label in sorted(found.values())])
    if positive is None:
        if not set(found) <= _POSITIVE | _NEGATIVE:
            raise InvalidInput(f"The labels are {listing}. Name those that count as positive.")
        wanted = _POSITIVE
    else:
        named = [str(each) for each in ([positive] if isinstance(positive, str | int) else positive)]
        # A misspelt label would silently make its patients negative.
        if absent := [name for name in named if _label_key(name) not in found]:
            raise InvalidInput(f"No patient has the label {absent[0]!r}. Choose the positive ones among {listing}.")
        wanted = set(map(_label_key, named))
    return np.array([not wanted.isdisjoint(map(_label_key, own)) for own in parts], bool)


def _kept(counts: pa.Table, is_kept: Mask, lack: str) -> pa.Table:
    if not is_kept.all():
        warnings.warn(f"Left out for having {lack}: {_rows(counts, ~is_kept)}.", InputWarning, stacklevel=3)
    return counts.filter(is_kept)


def _rows(counts: pa.Table, is_meant: Mask) -> str:
    return f"{counted(int(is_meant.sum()), 'row')} ({_some(counts['patient'].filter(is_meant).to_pylist())})"


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (", and more" if len(names) > _MOST_NAMED else "")


def _label_key(label: str) -> str:
    """A stray full stop or an invisible character must not turn a positive label into another, negative one."""
    return "".join(filter(str.isprintable, _folded(label))).rstrip(". ")


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
