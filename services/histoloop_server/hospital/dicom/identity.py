"""What names a result's objects: identifiers, dates, codes and text. All of it is the same on a second making."""

import uuid
from typing import Any

from pydicom import Dataset
from pydicom.sr.coding import Code

from histoloop import __version__
from histoloop.exchange.dicom_values import SCHEME, long_string, text_digest
from histoloop_server.hospital.records import Result


def derived_uid(result: Result, purpose: str) -> str:
    return f"2.25.{uuid.uuid5(uuid.UUID(result.id), purpose).int}"


def class_code(name: str) -> Code:
    return Code(text_digest(name)[:16], SCHEME, long_string(name))


def instance_arguments(result: Result, kind: str, series_number: int) -> dict[str, Any]:
    """Those that every highdicom constructor takes."""
    status = "final" if result.is_final else "preliminary"
    return {
        "series_instance_uid": derived_uid(result, f"{kind} series"),
        "sop_instance_uid": derived_uid(result, kind),
        "series_number": series_number,
        "instance_number": 1,
        "series_description": long_string(f"{kind}, {status}, research use: {result.model_name}"),
        "manufacturer": "histoloop",
        "manufacturer_model_name": "histoloop",
        "software_versions": __version__,
        "device_serial_number": long_string(result.model_id),
        "content_qualification": "RESEARCH",
        "specific_character_set": "ISO_IR 192",
    }


def stamp(dataset: Dataset, result: Result) -> None:
    """Replaces what highdicom takes from the clock or from chance."""
    for moment in "InstanceCreation", "Series", "Content":
        setattr(dataset, f"{moment}Date", f"{result.made_at:%Y%m%d}")
        setattr(dataset, f"{moment}Time", f"{result.made_at:%H%M%S}")
    for equipment in dataset.get("ContributingEquipmentSequence", ()):
        equipment.pop("ContributionDateTime", None)
    for item in *dataset.get("DimensionOrganizationSequence", ()), *dataset.get("DimensionIndexSequence", ()):
        item.DimensionOrganizationUID = derived_uid(result, f"{dataset.Modality} dimensions")
    scheme = Dataset()
    scheme.CodingSchemeDesignator, scheme.CodingSchemeName = SCHEME, "histoloop classes and measurements"
    dataset.CodingSchemeIdentificationSequence = [scheme]
