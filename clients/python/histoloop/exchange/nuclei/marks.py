"""What histoloop adds to other programs' formats, so that a file finds its way back."""

import uuid

# In LabelMe and COCO: the id of the field that a picture shows, and its state.
FIELD_KEY, STATE_KEY = "histoloop_field", "histoloop_state"
# In GeoJSON and DICOM, a rectangle of one of these names is a field and no nucleus.
FIELD_NAMES = {"complete": "histoloop field: complete", "draft": "histoloop field: draft"}
STATES = {name: state for state, name in FIELD_NAMES.items()}
# DICOM has no empty annotation, so an image without nuclei gets a rectangle of this name.
NONE_FOUND = "histoloop: no nuclei found"
# A reader names a shape so if it knows it to be drawn round nuclei.
REGION = "histoloop: region"
CONFIDENCE = "Confidence"
_UUID_ROOT = "2.25."


def image_uid(image_id: str) -> str:
    """Stands for an image that is not DICOM."""
    return f"{_UUID_ROOT}{int(image_id, 16)}"


def image_id_in(uid: str) -> str:
    number = uid.removeprefix(_UUID_ROOT)
    return f"{int(number):032x}" if number.isdecimal() else ""


def derived_uid(uid: str, purpose: str) -> str:
    return f"{_UUID_ROOT}{uuid.uuid5(uuid.NAMESPACE_OID, f'{uid} {purpose}').int}"
