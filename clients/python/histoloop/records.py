"""The plain values that the SDK takes and returns."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

QUALITY_KINDS = ("pen", "blur", "fold", "glass")
Role = Literal["viewer", "annotator", "admin"]


@dataclass(frozen=True)
class Encoder:
    """An encoder with settings. Where there are none, its name alone will do.

    Attributes:
        name: "default", "texture", a timm or Hugging Face name, a model's folder, or an ONNX file.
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
class ImageInfo:
    """An image that has been read. Sizes are level-0 pixels.

    Attributes:
        id: The hash of its content, with which its patches' ids begin.
        bounds: The scanned part: x, y, width and height.
        mpp: None for a tile, which is a small image that is one patch.
        patient: With `site`, `label` and the other `columns`, from its row of the manifest.
        split: In a pool, "training", "validation" or "test".
    """

    id: str
    source: str
    width: int
    height: int
    bounds: tuple[int, ...]
    mpp: float | None
    mpp_origin: str
    patch_width: int
    patch_height: int
    patches: int
    has_region: bool
    patient: str
    site: str
    label: str
    columns: dict[str, str]
    split: str
    dicom: dict[str, Any] = field(repr=False)

    @property
    def tile_id(self) -> str:
        """The id of a tile's one patch."""
        return f"{self.id}-0-0-{self.width}-{self.height}"


@dataclass(frozen=True)
class JobInput:
    """One of a job's files."""

    source: str
    outcome: Literal["pending", "done", "duplicate", "failed"]
    message: str
    patches: int
    image: ImageInfo | None = field(repr=False)


@dataclass(frozen=True)
class JobStatus:
    """Where a job stands. `progress` runs from 0 to 1."""

    id: str
    kind: Literal["add", "predict", "embed", "train", "detect"]
    state: Literal["running", "succeeded", "failed", "cancelled"]
    project: str
    progress: float
    files: int
    files_failed: int
    patches: int
    error: str
    warning: str


@dataclass(frozen=True)
class ManifestReport:
    """Where a project's manifest and its pool differ.

    Attributes:
        unmatched_rows: Name no image of the pool.
        unmatched_slides: Have no row.
        outdated_slides: Were added at another scale, or with another region, than their rows give. Add them again.
    """

    unmatched_rows: list[str]
    unmatched_slides: list[str]
    outdated_slides: list[str]


@dataclass(frozen=True)
class ImportRecord:
    """An import that was made, for `Project.undo_import`."""

    id: str
    name: str
    labels: int
    undone: bool


@dataclass(frozen=True)
class AddResult:
    """What `Project.add` added, and what it did not. `manifest` is there if one was given."""

    images: int
    patches: int
    duplicates: list[JobInput]
    failures: list[JobInput]
    manifest: ManifestReport | None = None


@dataclass(frozen=True)
class HeldOut:
    cases: int
    patches: int
    answered: int


@dataclass(frozen=True)
class ProjectStatus:
    """A project in numbers. `counts` has the patches of each agreed answer; `disputed` ones train nothing.

    `own_counts` has those of your own answers. `held_out` has "validation" and "test", if they have cases; `answered`
    and `counts` leave those out.
    """

    images: int
    patches: int
    answered: int
    counts: dict[str, int]
    disputed: int
    own_counts: dict[str, int]
    held_out: dict[str, HeldOut]


@dataclass(frozen=True)
class WorkerStatus:
    """The device that a service really computes on, or why it does not answer."""

    service: str
    device: str
    problem: str
    replicas: int


@dataclass(frozen=True)
class Grant:
    """A role for a token's holder or for a group. `project` is empty for all, and `expires_at` for a group."""

    project: str
    name: str
    role: Role
    is_group: bool
    expires_at: str


@dataclass(frozen=True)
class Erasure:
    """What went with a patient, or would go.

    Attributes:
        models: Frozen ones that learnt from the patient, as "project: name".
        files: The images' originals, which are not the workspace's to delete.
    """

    projects: list[str]
    images: int
    labels: int
    manifest_rows: int
    orders: int
    jobs: int
    models: list[str]
    files: list[str]
