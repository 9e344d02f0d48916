"""The four models of patients on the counts that Li et al. 2023 released, over several divisions into folds.

The paper has accuracy 97% and AUC 0.99. "best" is whichever model has the highest AUC with each seed.
"""

import argparse
import time
from collections import Counter
from pathlib import Path
from statistics import fmean

import pyarrow as pa

from histoloop.cells.comparison import Comparison, Settings, prepared
from histoloop.exchange.counts_table import read_counts
from histoloop.reports.rendering import Section, as_text
from histoloop_server.cells.patients import compare

MEASURES = ("accuracy", "sensitivity", "specificity")


def published_counts(folder: Path) -> pa.Table:
    return pa.concat_tables(
        read_counts(folder / f"{label}-{count}-model-A3.tsv", label=label)
        for label, count in (("yang", 211), ("yin", 189))
    )


def summary(title: str, threshold: str, comparisons: list[Comparison]) -> Section:
    table = [["model", "AUC", *MEASURES]]
    for name in (*comparisons[0].models, "best"):
        found = [each.models[each.best if name == "best" else name] for each in comparisons]
        shares = [[100 * getattr(getattr(each, threshold), measure) for each in found] for measure in MEASURES]
        table.append([name, spread([each.auc for each in found], 4), *(spread(values, 2) for values in shares)])
    return Section(f"{title}: mean (least to most)", 2, table=table)


def spread(values: list[float], decimals: int) -> str:
    return f"{fmean(values):.{decimals}f} ({min(values):.{decimals}f} to {max(values):.{decimals}f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--report", type=Path, help="a folder for the first seed's report")
    arguments = parser.parse_args()
    patients, start = prepared(published_counts(arguments.folder)), time.process_time()
    comparisons = [compare(*patients, Settings(seed=seed)) for seed in range(arguments.seeds)]
    print(f"{(time.process_time() - start) / arguments.seeds:.1f} s of processor time for each comparison")
    print(f"Best by AUC: {dict(Counter(each.best for each in comparisons))}")
    print(f"Friedman's p: {spread([each.friedman_p for each in comparisons], 3)}\n")
    thresholds = {"At 0.5": "at_half", "At the threshold for 95% sensitivity": "at_target"}
    print(as_text(summary(title, threshold, comparisons) for title, threshold in thresholds.items()))
    if arguments.report:
        comparisons[0].save(arguments.report)


if __name__ == "__main__":
    main()
