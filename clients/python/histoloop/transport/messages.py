"""The SDK's values to and from protobuf messages."""

import json
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from histoloop.dicomweb.pacs import Series
from histoloop.errors import InputWarning, InvalidInput
from histoloop.records import Encoder, EncoderInfo, ImageInfo, JobInput, JobStatus
from histoloop.transport.mirroring import mirrored
from histoloop.v1 import resources_pb2 as pb

if TYPE_CHECKING:
    import pyarrow as pa

PathLike = str | os.PathLike[str]
Paths = PathLike | Series | Iterable[PathLike | Series]


class Named(NamedTuple):
    source: pb.Source
    series: Series | None


@contextmanager
def arguments_of(call: str) -> Iterator[None]:
    """Protobuf checks types and ranges as a message is built; this makes its complaints ours."""
    try:
        yield
    except (TypeError, ValueError, AttributeError) as error:
        raise InvalidInput(
            f"{call}() was given an argument of the wrong type or range: {error}. See its documentation."
        ) from error


def sources(paths: Paths, mpp: float | None, region: pb.Region | None = None) -> list[Named]:
    named = [paths] if isinstance(paths, str | os.PathLike | Series) else list(paths)
    given = [each.url if isinstance(each, Series) else os.fspath(each) for each in named]
    if not given or not all(given):
        raise InvalidInput("No path was given. Name a slide, an image or a folder.")
    if region and len(given) > 1:
        raise InvalidInput("A region belongs to one slide. For several, list their regions in a manifest.")
    if mpp is not None and not mpp > 0:
        raise InvalidInput(f"mpp is {mpp}. Give the micrometres per pixel, for example 0.25 for a 40× scan.")
    places = [path if "://" in path else str(Path(path).expanduser().absolute()) for path in given]
    return [
        Named(
            pb.Source(given=path, path=place, mpp=mpp or 0, region=region), each if isinstance(each, Series) else None
        )
        for each, path, place in zip(named, given, places, strict=True)
    ]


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
    return mirrored(EncoderInfo, encoder)


def warn_about(encoder: pb.Encoder) -> None:
    for warning in encoder.warnings:
        warnings.warn(warning, InputWarning, stacklevel=3)


def job_status(job: pb.Job) -> JobStatus:
    values = {name: getattr(job, name) for name in JobStatus.__dataclass_fields__}
    values["kind"] = _word(pb.JobKind.Name(job.kind))
    values["state"] = _word(pb.JobState.Name(job.state))
    return JobStatus(**values)


def job_input(item: pb.JobInput) -> JobInput:
    image = image_info(item.image) if item.HasField("image") else None
    return JobInput(item.source, _word(pb.Outcome.Name(item.outcome)), item.message, item.patches, image)


def image_info(image: pb.Image) -> ImageInfo:
    same = ("id", "source", "width", "height", "mpp_origin", "patch_width", "patch_height", "patches", "has_region")
    return ImageInfo(
        **{name: getattr(image, name) for name in same},
        bounds=tuple(image.bounds),
        mpp=image.mpp or None,
        patient=image.row.patient,
        site=image.row.site,
        label=image.row.label,
        columns=dict(sorted(image.row.columns.items())),
        split=image.split,
        dicom=json.loads(image.dicom_json or "{}"),
    )


def table(parquet: bytes) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.parquet as pq

    return pq.ParquetFile(pa.BufferReader(parquet)).read()


def label_table(labels: Sequence[pb.Label]) -> "pa.Table":
    import pyarrow as pa

    patches = [label.patch for label in labels]
    return pa.table(
        {
            "source": pa.array([patch.source for patch in patches], pa.string()),
            "x": pa.array([patch.x for patch in patches], pa.int32()),
            "y": pa.array([patch.y for patch in patches], pa.int32()),
            "size": pa.array([max(patch.width, patch.height) for patch in patches], pa.int32()),
            "label": pa.array([label.answer for label in labels], pa.string()),
            "annotator": pa.array([label.annotator for label in labels], pa.string()),
            "id": pa.array([patch.id for patch in patches], pa.string()),
        }
    )


def joined(tables: Iterable["pa.Table"]) -> "pa.Table":
    import pyarrow as pa

    return pa.concat_tables(tables)


def _word(constant: str) -> Any:
    return constant.rsplit("_", 1)[1].lower()
