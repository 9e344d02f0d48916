"""Active learning for digital pathology. Start with `histoloop.connect`."""

from importlib import import_module
from typing import TYPE_CHECKING

from histoloop.answers import ARTIFACT, UNSURE
from histoloop.errors import (
    AccessDenied,
    AlreadyExists,
    Error,
    Forbidden,
    InputWarning,
    InvalidInput,
    JobFailed,
    NotFound,
    Outage,
    SetupError,
    StorageFull,
    Timeout,
    Unavailable,
    UnreadableFile,
)
from histoloop.version import __version__

if TYPE_CHECKING:
    from histoloop.cells.field import Field
    from histoloop.cells.job import DetectJob
    from histoloop.cells.model import CellModel
    from histoloop.cells.nucleus import Nucleus
    from histoloop.cells.patient_model import PatientModel
    from histoloop.client import Client, connect
    from histoloop.dicomweb.pacs import DicomWeb
    from histoloop.evaluation import Advice, Estimate, Evaluation
    from histoloop.exchange.counts_table import read_counts
    from histoloop.exchange.import_report import ImportReport
    from histoloop.exchange.nuclei.import_report import NucleiImport
    from histoloop.generated import GeneratedPatch
    from histoloop.job import Job, PredictJob, TableJob
    from histoloop.model import Model
    from histoloop.model_card import ModelCard
    from histoloop.patch import Batch, Patch
    from histoloop.project import Project
    from histoloop.records import (
        AddResult,
        Encoder,
        EncoderInfo,
        ImageInfo,
        ImportRecord,
        JobInput,
        JobStatus,
        ManifestReport,
        ProjectStatus,
    )

__all__ = [
    "ARTIFACT",
    "UNSURE",
    "AccessDenied",
    "AddResult",
    "Advice",
    "AlreadyExists",
    "Batch",
    "CellModel",
    "Client",
    "DetectJob",
    "DicomWeb",
    "Encoder",
    "EncoderInfo",
    "Error",
    "Estimate",
    "Evaluation",
    "Field",
    "Forbidden",
    "GeneratedPatch",
    "ImageInfo",
    "ImportRecord",
    "ImportReport",
    "InputWarning",
    "InvalidInput",
    "Job",
    "JobFailed",
    "JobInput",
    "JobStatus",
    "ManifestReport",
    "Model",
    "ModelCard",
    "NotFound",
    "NucleiImport",
    "Nucleus",
    "Outage",
    "Patch",
    "PatientModel",
    "PredictJob",
    "Project",
    "ProjectStatus",
    "SetupError",
    "StorageFull",
    "TableJob",
    "Timeout",
    "Unavailable",
    "UnreadableFile",
    "__version__",
    "connect",
    "read_counts",
]

_MODULES = (
    "records",
    "dicomweb.pacs",
    "generated",
    "evaluation",
    "patch",
    "job",
    "model",
    "project",
    "client",
    "cells.field",
    "cells.model",
    "cells.patient_model",
    "exchange.import_report",
    "exchange.counts_table",
    "exchange.nuclei.import_report",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # On first use, so that `histoloop --help` and the numerical modules do not load gRPC.
        if name in __all__:
            for module in _MODULES:
                if found := getattr(import_module(f"histoloop.{module}"), name, None):
                    return found
        raise AttributeError(f"module 'histoloop' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
