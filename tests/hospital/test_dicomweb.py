import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
from pydicom import dcmread, uid

import histoloop
from histoloop.dicomweb import pacs as searching
from tests import made
from tests.hospital.slides import write_scan

pytestmark = pytest.mark.hospital


def web(orthanc):
    return histoloop.DicomWeb(orthanc.url, user=orthanc.user, password=orthanc.password)


@pytest.fixture
def fussy(orthanc):
    """Before Orthanc: it wants a bearer token, cuts pages to two rows, and answers 400 to what `refused` has."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            if self.headers["Authorization"] != "Bearer open":
                return self.send_error(401)
            if any(each in self.headers["Accept"] for each in server.refused):
                return self.send_error(400)
            url = orthanc.url + self.path.replace("limit=100", "limit=2")
            reply = requests.get(url, headers={"Accept": self.headers["Accept"]}, auth=(orthanc.user, orthanc.password))
            self.send_response(reply.status_code)
            self.send_header("Content-Type", reply.headers.get("Content-Type", ""))
            self.end_headers()
            return self.wfile.write(reply.content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.refused, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def model(new_study):
    return new_study().freeze("v1")


def predictions(model, slide):
    return model.predict(slide).wait().drop_columns(["source", "id"])


@pytest.mark.filterwarnings("ignore::histoloop.InputWarning")
def test_a_slide_gives_the_same_predictions_over_dicomweb_as_from_disk(model, orthanc, fussy, tmp_path):
    syntaxes = uid.JPEGBaseline8Bit, uid.JPEG2000Lossless, uid.JPEGLSLossless, uid.ExplicitVRLittleEndian
    for number, syntax in enumerate(syntaxes):
        files = write_scan(tmp_path / syntax, made.striped_slide(), f"S{number}", accession=f"A{number}", syntax=syntax)
        orthanc.store(files)
        (series,) = web(orthanc).search(AccessionNumber=f"A{number}")
        fetched = predictions(model, series)
        assert len(fetched) > 100
        assert fetched == predictions(model, files[0])
        assert series.save(tmp_path / f"saved {number}").read_bytes() == files[0].read_bytes()
        fussy.refused = ['application/dicom"']
        (series,) = histoloop.DicomWeb(fussy.url, token="open").search(AccessionNumber=f"A{number}")
        assert predictions(model, series) == fetched
        profile = dcmread(series.save(tmp_path / f"rebuilt {number}")).OpticalPathSequence[0].ICCProfile
        assert profile == dcmread(files[0]).OpticalPathSequence[0].ICCProfile


def test_a_project_keeps_a_series_under_its_slides_name_and_takes_it_once(new_project, orthanc, tmp_path):
    orthanc.store(write_scan(tmp_path, made.striped_slide(), "S26/7"))
    (tmp_path / "manifest.csv").write_text("slide,patient\nS26_7,P9")
    project, pacs = new_project(), web(orthanc)
    found = pacs.search()
    gone = pacs.series(found[0].study_uid, "1.2.3")
    with pytest.warns(histoloop.InputWarning, match="1 of 2 files"):
        assert project.add([*found, gone], manifest=tmp_path / "manifest.csv").wait().images == 1
    assert len(project.add(found).wait().duplicates) == 1
    orthanc.stop()
    assert [image.patient for image in project.images()] == ["P9"]
    assert project.next_batch(1)[0].image().size == (32, 32)
    with pytest.raises(histoloop.Unavailable, match="cannot be reached"):
        project.add(found)


@pytest.mark.filterwarnings("ignore::histoloop.InputWarning")
def test_a_server_may_cut_pages_short_and_refuse_transfer_syntaxes(model, orthanc, fussy, tmp_path):
    for number in range(1, 5):
        orthanc.store(write_scan(tmp_path, made.striped_slide(), f"S{number}", downsamples=[1]))
    orthanc.store(files := write_scan(tmp_path / "large", made.striped_slide(2176), accession="large", slide="L"))
    with pytest.raises(histoloop.AccessDenied, match="Check the token"):
        histoloop.DicomWeb(fussy.url, token="wrong").search()
    pacs = histoloop.DicomWeb(fussy.url, token="open")
    assert len(pacs.search()) == 5

    (series,), expected = pacs.search(AccessionNumber="large"), predictions(model, files[0])
    for fussy.refused in (["transfer-syntax=*"], ["transfer-syntax"]):
        fussy.asked.clear()
        assert predictions(model, series) == expected
        assert len([path for path in fussy.asked if "," in path]) == 3
    fussy.refused = ["multipart"]
    with pytest.raises(histoloop.Error, match="does not support|neither as stored"):  # noqa: RUF043
        model.predict(series).wait()


def test_credentials_go_unencrypted_only_to_this_machine():
    with pytest.raises(histoloop.InvalidInput, match="not encrypted"):
        searching.checked_url("http://pacs.invalid/dicom-web", False)
    assert searching.checked_url("http://pacs.invalid/dicom-web/", True) == "http://pacs.invalid/dicom-web"
