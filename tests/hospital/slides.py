"""Whole-slide series as a scanner writes them."""

import itertools
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, ImageCms
from pydicom import Dataset, FileMetaDataset, encaps, uid
from pydicom.valuerep import DSfloat

TILE = 128
_STAINS = {"hematoxylin stain": "12710003", "water soluble eosin stain": "36879007"}
_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
_PROFILE = _PROFILE[:24] + bytes([7, 234, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0]) + _PROFILE[36:]  # A fixed date.
_ENCODINGS = {
    uid.JPEGBaseline8Bit: ("YBR_FULL_422", lambda tile: imagecodecs.jpeg8_encode(tile, 95, subsampling="422")),
    uid.JPEG2000Lossless: ("YBR_RCT", lambda tile: imagecodecs.jpeg2k_encode(tile, 0, codecformat="j2k")),
    uid.JPEGLSLossless: ("RGB", imagecodecs.jpegls_encode),
    uid.ExplicitVRLittleEndian: ("RGB", np.ndarray.tobytes),
    uid.ImplicitVRLittleEndian: ("RGB", np.ndarray.tobytes),
}


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def write_scan(
    folder,
    pixels,
    slide="S1",
    issuer="LAB",
    patient="P1",
    accession="A1",
    stains=tuple(_STAINS),
    scanned="20260101120000",
    syntax=uid.JPEGBaseline8Bit,
    mpp=0.5,
    downsamples=(1, 4),
    **more,
):
    """Gives the files, level 0 first. `more` are attributes by keyword, set last on every level."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    series, paths = _uid("series", slide, patient, scanned), []
    for number, downsample in enumerate(downsamples, 1):
        level = _identity(slide, issuer, patient, accession, stains, scanned)
        level.update(_image(np.asarray(Image.fromarray(pixels).reduce(downsample)), syntax, mpp, downsample))
        level.SeriesInstanceUID, level.FrameOfReferenceUID = series, _uid("frame", series)
        level.SOPInstanceUID, level.InstanceNumber = _uid(series, downsample), number
        level.DimensionOrganizationSequence = [item(DimensionOrganizationUID=_uid("dimensions", series))]
        level.update(more)
        level.file_meta = FileMetaDataset()
        level.file_meta.TransferSyntaxUID = syntax
        paths.append(Path(folder, f"{level.SOPInstanceUID}.dcm"))
        level.save_as(paths[-1], enforce_file_format=True)
    return paths


def _uid(*parts):
    return uid.generate_uid(entropy_srcs=["|".join(map(str, parts))])


def _code(value, meaning, scheme="SCT"):
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def _identity(slide, issuer, patient, accession, stains, scanned):
    def content(name, value):
        if isinstance(value, str):
            return item(ValueType="TEXT", ConceptNameCodeSequence=name, TextValue=value)
        return item(ValueType="CODE", ConceptNameCodeSequence=name, ConceptCodeSequence=value)

    issuers = [item(LocalNamespaceEntityID=issuer)] if issuer else []
    substances = [_code(_STAINS[each], each) if each in _STAINS else each for each in stains]
    staining = [
        content(_code("121041", "Specimen Identifier", "DCM"), slide),
        content(_code("111701", "Processing type", "DCM"), _code("127790008", "Staining")),
        *(content(_code("424361007", "Using substance"), each) for each in substances),
    ]
    specimen = item(
        SpecimenIdentifier=slide,
        SpecimenUID=_uid("specimen", slide, patient),
        IssuerOfTheSpecimenIdentifierSequence=issuers,
        SpecimenPreparationSequence=[item(SpecimenPreparationStepContentItemSequence=staining)] if stains else [],
    )
    return item(
        SpecificCharacterSet="ISO_IR 192",
        PatientID=patient,
        PatientName=f"TEST^{patient}",
        PatientBirthDate="",
        PatientSex="",
        StudyInstanceUID=_uid("study", patient, accession),
        StudyID="1",
        StudyDate="20260101",
        StudyTime="080000",
        AccessionNumber=accession,
        ReferringPhysicianName="",
        SeriesNumber=1,
        AcquisitionDateTime=scanned,
        ContentDate=scanned[:8],
        ContentTime=scanned[8:14],
        ContainerIdentifier=slide,
        IssuerOfTheContainerIdentifierSequence=issuers,
        ContainerTypeCodeSequence=_code("433466003", "Microscope slide"),
        SpecimenDescriptionSequence=[specimen],
        Manufacturer="Test",
        ManufacturerModelName="Test scanner",
        DeviceSerialNumber="0",
        SoftwareVersions="1",
    )


def _image(pixels, syntax, mpp, downsample):
    height, width = pixels.shape[:2]
    padded = np.pad(pixels, [(0, -height % TILE), (0, -width % TILE), (0, 0)], constant_values=255)
    colours, encode = _ENCODINGS[syntax]
    corners = itertools.product(range(0, height, TILE), range(0, width, TILE))
    frames = [bytes(encode(np.ascontiguousarray(padded[y : y + TILE, x : x + TILE]))) for y, x in corners]
    kind = (
        ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"] if downsample == 1 else ["DERIVED", "PRIMARY", "VOLUME", "RESAMPLED"]
    )
    spacing_mm = DSfloat(mpp * downsample / 1000, auto_format=True)
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=[spacing_mm] * 2, SliceThickness=0.004)],
        WholeSlideMicroscopyImageFrameTypeSequence=[item(FrameType=kind)],
        OpticalPathIdentificationSequence=[item(OpticalPathIdentifier="1")],
    )
    light = item(
        OpticalPathIdentifier="1",
        ICCProfile=_PROFILE,
        IlluminationTypeCodeSequence=_code("111744", "Brightfield illumination", "DCM"),
        IlluminationColorCodeSequence=_code("414298005", "Full Spectrum"),
    )
    image = item(
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        Modality="SM",
        ImageType=kind,
        PositionReferenceIndicator="SLIDE_CORNER",
        AcquisitionContextSequence=[],
        AcquisitionDuration=60.0,
        VolumetricProperties="VOLUME",
        SpecimenLabelInImage="NO",
        BurnedInAnnotation="NO",
        FocusMethod="AUTO",
        ExtendedDepthOfField="NO",
        ImagedVolumeWidth=width * spacing_mm,
        ImagedVolumeHeight=height * spacing_mm,
        ImagedVolumeDepth=4.0,
        TotalPixelMatrixColumns=width,
        TotalPixelMatrixRows=height,
        TotalPixelMatrixFocalPlanes=1,
        TotalPixelMatrixOriginSequence=[
            item(XOffsetInSlideCoordinateSystem=23.5, YOffsetInSlideCoordinateSystem=51.25)
        ],
        ImageOrientationSlide=[0, -1, 0, -1, 0, 0],
        DimensionOrganizationType="TILED_FULL",
        SharedFunctionalGroupsSequence=[shared],
        NumberOfOpticalPaths=1,
        OpticalPathSequence=[light],
        NumberOfFrames=len(frames),
        Rows=TILE,
        Columns=TILE,
        SamplesPerPixel=3,
        PhotometricInterpretation=colours,
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
        LossyImageCompression="00",
    )
    if syntax == uid.JPEGBaseline8Bit:
        image.LossyImageCompression, image.LossyImageCompressionMethod = "01", "ISO_10918_1"
        image.LossyImageCompressionRatio = round(padded.size / sum(map(len, frames)), 1)
    image.add_new("PixelData", "OB", encaps.encapsulate(frames) if uid.UID(syntax).is_compressed else b"".join(frames))
    return image
