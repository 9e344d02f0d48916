"""The calls as a binary Segmentation."""

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes

from histoloop.exchange.dicom_values import long_string, printable
from histoloop_server.hospital.dicom.grid import Grid
from histoloop_server.hospital.dicom.identity import (
    class_code,
    derived_uid,
    instance_arguments,
)
from histoloop_server.hospital.records import Patches, Result


def segmentation(grid: Grid, result: Result, patches: Patches) -> hd.seg.Segmentation:
    """Segment n is class n - 1. Uncalled patches are in no segment."""
    model = hd.AlgorithmIdentificationSequence(
        long_string(result.model_name), codes.DCM.ArtificialIntelligence, long_string(result.model_id)
    )
    segments = [
        hd.seg.SegmentDescription(
            segment_number=number,
            segment_label=long_string(name),
            segmented_property_category=codes.SCT.Tissue,
            segmented_property_type=class_code(name),
            algorithm_type="AUTOMATIC",
            algorithm_identification=model,
            tracking_id=printable(name),
            tracking_uid=derived_uid(result, f"segment {number}"),
            display_color=hd.color.CIELabColor.from_rgb(*bytes.fromhex(colour.removeprefix("#"))),
        )
        for number, (name, colour) in enumerate(zip(patches.classes, patches.colours, strict=True), 1)
    ]
    numbers = (patches.calls + 1).astype(np.min_scalar_type(len(segments)))
    image = hd.seg.Segmentation(
        pixel_array=grid.painted(patches.rectangles, numbers),
        segmentation_type="BINARY",
        segment_descriptions=segments,
        content_label="CLASSES",
        **grid.image_arguments(),
        **instance_arguments(result, "Classes", 9001),
    )
    image.PatientOrientation = None
    return image
