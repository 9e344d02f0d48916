"""Tells, without parsing them, that files hold more than one import can carry."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from histoloop.errors import InvalidInput
from histoloop.exchange.documents import check_readable, read_bytes

_MOST_MB = 256
_BYTES_PER_NUMBER = 4


def check_size(path: Path, files: Iterable[Path]) -> None:
    total = 0
    for file in files:
        if (total := total + _BYTES_PER_NUMBER * _numbers(file)) > _MOST_MB << 20:
            raise InvalidInput(
                f"{path} holds more than {_MOST_MB} MB of nuclei, the most that one import carries, so nothing was "
                "imported. Import it in parts: a detector needs a few dozen fields, and not whole slides."
            )


def _numbers(file: Path) -> int:
    """About how many it holds. Whatever is wrong with it is for its reader to say."""
    try:
        if file.suffix.lower() == ".dcm":
            check_readable(file)
            return file.stat().st_size // _BYTES_PER_NUMBER
        if file.suffix.lower() == ".parquet":
            metadata = pq.read_metadata(file)
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            return sum(group.column(number).num_values for group in groups for number in range(group.num_columns))
        content = read_bytes(file)
    except (InvalidInput, pa.ArrowException, OSError):
        return 0
    return content.count(b",") + (content.count(b" ") if file.suffix.lower() == ".csv" else 0)
