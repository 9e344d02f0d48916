"""Show how many of each slide's patches look like pen, blur, folds or glass, and draw where."""

import argparse
from pathlib import Path

from histoloop.cli import options

_MOST_SHOWN = 50


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="write quality.csv and each slide's overlay here")
    options.add_project(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import open_project, open_workspace
    from histoloop.exchange.table_writer import write_table

    with open_workspace(arguments) as client:
        project = open_project(client, arguments)
        table, out = project.quality(), arguments.out
        files = [write_table([table], out / "quality.csv", "csv"), *project.save_quality_maps(out)] if out else []
    rows, counts = table.to_pylist(), table.column_names[1:]
    worst = sorted(rows, key=lambda row: -row["held"] / row["patches"])[:_MOST_SHOWN]
    lines = ["".join(f"{name:>9}" for name in counts) + "  source"]
    lines += ["".join(f"{row[name]:>9,}" for name in counts) + f"  {row['source']}" for row in worst]
    lines += [f"and {len(rows) - len(worst):,} more"] * (len(rows) > len(worst))
    return options.Report("\n".join([*lines, *map(str, files)]), {"images": rows, "files": files})
