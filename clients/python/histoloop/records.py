"""The plain values that the SDK takes and returns."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Encoder:
    """An encoder with settings. Where there are none, its name alone will do.

    Attributes:
        name: "default", a timm or Hugging Face name, a model's folder, or an ONNX file.
        precision: "fp32", or "int8" for speed on a CPU.
        input_px: The side of the square picture that the model reads.
        mean: With `std`, normalises RGB values that have been scaled to [0, 1].
        layers: Average-pool these named modules of a timm model and join them, in place of its last layer.
        model_args: Arguments for the model's constructor, as its model card gives them.
        token: Opens a gated Hugging Face model. It is never stored.
    """

    name: str | os.PathLike[str] = "default"
    precision: Literal["fp32", "int8"] | None = None
    input_px: int | None = None
    mean: Sequence[float] = ()
    std: Sequence[float] = ()
    layers: Sequence[str] = ()
    model_args: Mapping[str, object] = field(default_factory=dict)
    token: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class EncoderInfo:
    """The encoder that a project is pinned to. `id` hashes its weights, preprocessing and precision."""

    id: str
    name: str
    runtime: str
    precision: str
    input_px: int
    dimensions: int
    licence: str


@dataclass(frozen=True)
class JobInput:
    """One of a job's files. `width` and `height` are level-0 pixels; `mpp` is None for a one-patch image."""

    position: int
    source: str
    outcome: Literal["pending", "done", "duplicate", "failed"]
    message: str
    patches: int
    image_id: str
    width: int
    height: int
    mpp: float | None


@dataclass(frozen=True)
class JobStatus:
    """Where a job stands. `progress` runs from 0 to 1."""

    id: str
    kind: Literal["add", "predict", "embed"]
    state: Literal["running", "succeeded", "failed", "cancelled"]
    project: str
    progress: float
    files: int
    files_failed: int
    patches: int
    error: str


@dataclass(frozen=True)
class AddResult:
    """What `Project.add` added, and what it did not."""

    images: int
    patches: int
    duplicates: list[JobInput]
    failures: list[JobInput]


@dataclass(frozen=True)
class ProjectStatus:
    """A project in numbers. `counts` has the patches of each agreed answer; `disputed` ones train nothing."""

    images: int
    patches: int
    answered: int
    counts: dict[str, int]
    disputed: int


@dataclass(frozen=True)
class WorkerStatus:
    """The device that a service really computes on, or why it does not answer."""

    service: str
    device: str
    problem: str
