"""JSON for a column of objects at a time. A million of them as dicts would take minutes and gigabytes."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from histoloop.exchange.nuclei.outlines import Outlines
from histoloop.replacing import replacing

_DECIMALS = 2


def joined(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def numbers(values: NDArray[Any]) -> pa.Array:
    """Of (rows,), or of (rows, columns) with commas between the columns."""
    columns = (pa.array(column).cast(pa.string()) for column in np.atleast_2d(values.round(_DECIMALS).T))
    return pc.binary_join_element_wise(*columns, ",")


def vertices(outlines: Outlines, between: str) -> pa.Array:
    """Each outline's "x,y" pairs."""
    offsets = np.append(outlines.starts, len(outlines.vertices)).astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, numbers(outlines.vertices)), between)


def member(name: str, values: pa.ChunkedArray) -> pa.Array:
    """A number with its name, after a comma; or nothing where there is none."""
    values = values.combine_chunks()
    known = pc.if_else(pc.is_finite(values), values, None)
    return joined(f",{json.dumps(name)}:", known.cast(pa.string())).fill_null("")


def by_label(nuclei: pa.Table, value_of: Callable[[str], object]) -> pa.Array:
    labels = nuclei["label"].combine_chunks().dictionary_encode()
    return pa.array([json.dumps(value_of(each)) for each in labels.dictionary.to_pylist()], pa.string()).take(
        labels.indices
    )


def write_json(
    path: Path, head: Mapping[str, object], key: str, items: Iterable[pa.Array], tail: Callable[[], object] = dict
) -> Path:
    """An object of `head`, a list of `items` under `key`, and then what `tail` gives once those are written."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(json.dumps({**head, key: []}).removesuffix("]}"))
        for number, some in enumerate(filter(len, items)):
            file.write(("," if number else "") + "\n" + ",\n".join(some.to_pylist()))
        file.write(f"\n],{json.dumps(rest)[1:]}\n" if (rest := tail()) else "\n]}\n")
    return path
