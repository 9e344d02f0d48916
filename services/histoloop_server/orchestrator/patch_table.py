"""Embedded patches as columns: where each lies in its image, and where its embedding lies in the store."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from histoloop_server.arrays import Integers
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.storage.tensors import ShardRows

if TYPE_CHECKING:
    import pyarrow as pa

PART_COLUMNS = [schema.parts.c[name] for name in ("image_id", "shard_key", "first_row", "rectangles", "quality")]


@dataclass(frozen=True)
class PatchTable:
    """`image_ids` and `sources` have an entry for each part, and `parts` gives each row's."""

    image_ids: Sequence[str]
    sources: Sequence[str]
    parts: Integers
    rectangles: Integers  # (rows, 4)
    quality: Integers  # (rows, 4), out of 255
    stored: ShardRows

    @classmethod
    def from_parts(cls, parts: Sequence[Sequence[Any]]) -> "PatchTable":
        """Each has `PART_COLUMNS`, then its source."""
        image_ids, keys, first_rows, blobs, scores, sources = list(zip(*parts, strict=True))[:6] or [()] * 6
        sizes = np.array([len(blob) // 16 for blob in blobs], np.int64)
        part = np.repeat(np.arange(len(parts), dtype=np.int32), sizes)
        shard_of = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        shards = np.array([shard_of[key] for key in keys], np.int32)[part]
        offsets = np.arange(len(part)) + (np.array(first_rows, np.int64) - (sizes.cumsum() - sizes))[part]
        rectangles = np.frombuffer(b"".join(blobs), "<i4").reshape(-1, 4)
        quality = np.frombuffer(b"".join(scores), np.uint8).reshape(-1, 4)
        stored = ShardRows(list(shard_of), shards, offsets.astype(np.int32))
        return cls(image_ids, sources, part, rectangles, quality, stored)

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, rows: slice | Integers) -> "PatchTable":
        columns = self.parts[rows], self.rectangles[rows], self.quality[rows], self.stored[rows]
        return PatchTable(self.image_ids, self.sources, *columns)

    def patch_id(self, row: int) -> PatchId:
        return PatchId(self.image_ids[self.parts[row]], *self.rectangles[row].tolist())

    def source(self, row: int) -> str:
        return self.sources[int(self.parts[row])]

    def to_arrow(self, columns: "dict[str, pa.Array | np.ndarray[Any, Any]]") -> "pa.Table":
        """`source`, `x`, `y`, `size`, the given columns, and `id`."""
        import pyarrow as pa

        parts, rectangles = self.parts.tolist(), self.rectangles.tolist()
        ids = [
            str(PatchId(self.image_ids[part], *rectangle)) for part, rectangle in zip(parts, rectangles, strict=True)
        ]
        return pa.table(
            {
                "source": pa.array([self.sources[part] for part in parts], pa.string()),
                "x": self.rectangles[:, 0],
                "y": self.rectangles[:, 1],
                "size": self.rectangles[:, 2:].max(axis=1),
                **columns,
                "id": pa.array(ids, pa.string()),
            }
        )


def parquet_of(table: "pa.Table") -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(
        table, sink := pa.BufferOutputStream(), use_dictionary=["source", "label", "doubt", "model", "model_id"]
    )
    return bytes(sink.getvalue())


def table_of(rows: Sequence[Sequence[object]], kinds: dict[str, str]) -> "pa.Table":
    """`kinds` has each column's name and Arrow type."""
    import pyarrow as pa

    return pa.Table.from_pylist([dict(zip(kinds, row, strict=True)) for row in rows], pa.schema(kinds.items()))
