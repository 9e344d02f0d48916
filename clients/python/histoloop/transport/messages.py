"""The SDK's values to and from protobuf messages."""

import json
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from histoloop.errors import InputWarning, InvalidInput
from histoloop.records import Encoder, EncoderInfo, JobInput, JobStatus
from histoloop.v1 import resources_pb2 as pb

if TYPE_CHECKING:
    import pyarrow as pa

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


@contextmanager
def arguments_of(call: str) -> Iterator[None]:
    """Protobuf checks types and ranges as a message is built; this makes its complaints ours."""
    try:
        yield
    except (TypeError, ValueError, AttributeError) as error:
        raise InvalidInput(
            f"{call}() was given an argument of the wrong type or range: {error}. See its documentation."
        ) from error


def sources(paths: Paths, mpp: float | None) -> list[pb.Source]:
    given = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not given or not all(given):
        raise InvalidInput("No path was given. Name a slide, an image or a folder.")
    if mpp is not None and not mpp > 0:
        raise InvalidInput(f"mpp is {mpp}. Give the micrometres per pixel, for example 0.25 for a 40× scan.")
    return [pb.Source(given=path, path=str(Path(path).expanduser().absolute()), mpp=mpp or 0) for path in given]


def encoder_choice(encoder: Encoder | PathLike, share_login: bool) -> pb.EncoderChoice:
    """With `share_login`, HF_TOKEN is sent: a server that is already running may not have it."""
    if not isinstance(encoder, Encoder):
        encoder = Encoder(encoder)
    name = os.fspath(encoder.name)
    path = Path(name).expanduser()
    is_path = isinstance(encoder.name, os.PathLike) or name.startswith((".", "~")) or path.suffix == ".onnx"
    return pb.EncoderChoice(
        name=str(path.absolute()) if is_path or (path / "config.json").is_file() else name,
        precision=encoder.precision or "",
        input_px=encoder.input_px or 0,
        mean=encoder.mean,
        std=encoder.std,
        layers=encoder.layers,
        model_args_json=json.dumps(dict(encoder.model_args)),
        hub_token=encoder.token or (os.environ.get("HF_TOKEN", "") if share_login else ""),
    )


def encoder_info(encoder: pb.Encoder) -> EncoderInfo:
    return EncoderInfo(**{name: getattr(encoder, name) for name in EncoderInfo.__dataclass_fields__})


def warn_about(encoder: pb.Encoder) -> None:
    for warning in encoder.warnings:
        warnings.warn(warning, InputWarning, stacklevel=3)


def job_status(job: pb.Job) -> JobStatus:
    values = {name: getattr(job, name) for name in JobStatus.__dataclass_fields__}
    values["kind"] = _word(pb.JobKind.Name(job.kind))
    values["state"] = _word(pb.JobState.Name(job.state))
    return JobStatus(**values)


def job_input(item: pb.JobInput) -> JobInput:
    values = {name: getattr(item, name) for name in JobInput.__dataclass_fields__}
    values["outcome"] = _word(pb.Outcome.Name(item.outcome))
    values["mpp"] = item.mpp or None
    return JobInput(**values)


def table(parquet: bytes) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.parquet as pq

    return pq.ParquetFile(pa.BufferReader(parquet)).read()


def joined(tables: Iterable["pa.Table"]) -> "pa.Table":
    import pyarrow as pa

    return pa.concat_tables(tables)


def _word(constant: str) -> Any:
    return constant.rsplit("_", 1)[1].lower()
