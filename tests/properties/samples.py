"""Small valid files, written without the code that reads them."""

import base64
import io
import json
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import tifffile
from PIL import Image

TRIANGLES = [("tumour", [[1, 2], [30, 4], [5, 60]]), ("stroma", [[40, 40], [90, 45], [70, 75]])]


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def png(values):
    return saved(lambda file: Image.fromarray(values).save(file, "PNG"))


def tiff(values, **settings):
    return saved(lambda file: tifffile.imwrite(file, values, **settings))


def parquet(table):
    return saved(lambda file: pq.write_table(table, file, compression="none"))


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return saved(book.save)


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def feature(kind, coordinates, name="a", **metadata):
    properties = {"objectType": "annotation", "classification": {"name": name}, "metadata": metadata}
    return {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}


def geojson(outlines):
    return json.dumps([feature("Polygon", [corners], name) for name, corners in outlines]).encode()


def labelme(outlines):
    return json.dumps({"shapes": [{"label": name, "points": corners} for name, corners in outlines]}).encode()


def labelme_mask(content):
    return {"label": "a", "shape_type": "mask", "points": [[3, 5], [9, 9]], "mask": base64.b64encode(content).decode()}


def asap(outlines):
    def annotation(name, corners):
        listed = [f'<Coordinate Order="{order}" X="{x}" Y="{y}"/>' for order, (x, y) in enumerate(corners)]
        # The attribute gives the order, and not the place in the file.
        return f'<Annotation Type="Polygon" PartOfGroup="{name}">{"".join(sorted(listed)[::-1])}</Annotation>'

    return f"<ASAP_Annotations>{''.join(annotation(*each) for each in outlines)}</ASAP_Annotations>".encode()


def imagescope(outlines):
    def layer(name, corners):
        listed = "".join(f'<Vertex X="{x}" Y="{y}"/>'.replace(".", ",") for x, y in corners)
        return f'<Annotation Name="{name}"><Region Type="0" NegativeROA="0">{listed}</Region></Annotation>'

    return f"<Annotations>{''.join(layer(*each) for each in outlines)}</Annotations>".encode()


def dataset_of(**values):
    (dataset := pydicom.Dataset()).update(values)
    return dataset


def dicom(outlines, starts=(1,), syntax=pydicom.uid.ExplicitVRLittleEndian):
    groups = [
        dataset_of(
            AnnotationGroupLabel=name,
            GraphicType="POLYGON",
            DoublePointCoordinatesData=np.array(corners, "<f8").tobytes(),
            LongPrimitivePointIndexList=np.array(starts, "<u4").tobytes(),
        )
        for name, corners in outlines
    ]
    dataset = dataset_of(
        SOPClassUID=pydicom.uid.MicroscopyBulkSimpleAnnotationsStorage,
        SOPInstanceUID="1.2",
        AnnotationCoordinateType="2D",
        AnnotationGroupSequence=groups,
    )
    dataset.file_meta = pydicom.dataset.FileMetaDataset(dataset_of(TransferSyntaxUID=syntax))
    return saved(lambda file: dataset.save_as(file, enforce_file_format=True))


WRITERS = {"a.geojson": geojson, "a.json": labelme, "asap.xml": asap, "scope.xml": imagescope, "a.dcm": dicom}
EVERY_GEOMETRY = {
    "type": "FeatureCollection",
    "features": [
        feature("MultiPolygon", [[[[0, 0], [50, 0], [0, 50]], [[5, 5], [9, 5], [5, 9]]]], annotator="Ann"),
        feature("LineString", [[1, 2], [3, 4]], histoloop_image="a.svs"),
        {"type": "GeometryCollection", "geometries": [{"type": "Point", "coordinates": [1, 2]}]},
    ],
}
EVERY_SHAPE = {
    "imageWidth": 100,
    "imageHeight": 80,
    "imagePath": "a.png",
    "shapes": [
        labelme_mask(png(np.eye(4, dtype=bool))),
        *({"label": "a", "shape_type": kind, "points": [[1, 2], [8, 9]]} for kind in ("circle", "rectangle", "line")),
    ],
}
_CLASSES = np.arange(20 * 24, dtype=np.uint8).reshape(20, 24) // 64
MASKS = {
    "a.png": png(_CLASSES),
    "a.bmp": saved(lambda file: Image.fromarray(np.dstack([_CLASSES[:4]] * 3)).save(file, "BMP")),
    "strips.tif": tiff(_CLASSES, rowsperstrip=7, compression="zlib"),
    "tiles.tif": tiff(np.dstack([_CLASSES] * 3), tile=(16, 16), compression="zlib"),
}
ROWS = [
    ["slide", "patient", "label", "mpp", "region", "age", "normal", "suspect", "abnormal", "x", "y", "size"],
    ["a.svs", "007", "high", "0.25", "apex", "41", "9,897", "3", "0", "10", "20", "10"],
    ["b.svs", "008", "low", "0,5 µm", "", "", "6000", "0", "1", "1e2", "7.5", ""],
]
TABLES = {
    "a.csv": "\n".join(";".join(row) for row in ROWS).encode(),
    "a.parquet": parquet(pa.table(list(zip(*ROWS[1:], strict=True)), names=ROWS[0])),
    "a.xlsx": workbook(ROWS),
}
