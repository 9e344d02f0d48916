"""The gallery as a Secondary Capture."""

from collections.abc import Sequence

import highdicom as hd
import numpy as np
from pydicom import Dataset

from histoloop.cells.job import Suspect
from histoloop_server.hospital.dicom.identity import instance_arguments
from histoloop_server.hospital.gallery import picture
from histoloop_server.hospital.records import Result


def gallery_image(source: Dataset, result: Result, suspects: Sequence[Suspect]) -> hd.sc.SCImage:
    image = hd.sc.SCImage(
        pixel_array=np.asarray(picture(result, suspects)),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        # It is required here, and a montage has none.
        patient_orientation=("L", "F"),
        study_instance_uid=source.StudyInstanceUID,
        **instance_arguments(result, "Gallery", 9005),
    )
    image.add_new("PatientOrientation", "CS", None)
    image.pop("Laterality", None)
    # These come from the clock, and are optional.
    del image.DateOfSecondaryCapture, image.TimeOfSecondaryCapture
    # It names the slide.
    image.BurnedInAnnotation = "YES"
    origin = Dataset()
    origin.ReferencedSOPClassUID, origin.ReferencedSOPInstanceUID = source.SOPClassUID, source.SOPInstanceUID
    image.SourceImageSequence = [origin]
    return image
