import errno
import http.server
import itertools
import json
import logging
import os
import socket
import ssl
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pynetdicom import AE
from pynetdicom.dimse_messages import DIMSEMessage

from histoloop.errors import SetupError, Unavailable
from histoloop_server.hospital.dicom.receiver import Receiver
from histoloop_server.hospital.dicom.sending import echo, store, stow
from histoloop_server.hospital.records import Refused
from tests.cluster.programs import eventually, program
from tests.hospital.slides import write_scan
from tests.made import striped_slide

pytestmark = pytest.mark.hospital
HOST = "127.0.0.1"


@pytest.fixture
def receiver(tmp_path):
    receiver = Receiver(HOST, 0, "HISTOLOOP", {"SCANNER": "127.0.0.0/8", "ELSEWHERE": "192.0.2.1"}, tmp_path / "spool")
    receiver.start()
    yield receiver
    receiver.stop()


def send(receiver, path, tls=None):
    store(HOST, receiver.port, "HISTOLOOP", "SCANNER", path.read_bytes(), tls)


def spooled(tmp_path):
    return [path for path in (tmp_path / "spool").rglob("*") if path.is_file()]


@pytest.mark.parametrize("syntax", [uid.JPEGBaseline8Bit, uid.JPEG2000Lossless, uid.ExplicitVRLittleEndian])
def test_an_instance_lands_once_as_it_was_sent_and_unlogged(receiver, tmp_path, caplog, syntax):
    caplog.set_level(logging.DEBUG)
    path = write_scan(tmp_path, striped_slide(), syntax=syntax)[0]
    send(receiver, path)
    send(receiver, path)
    sent, [landed] = pydicom.dcmread(path), spooled(tmp_path)
    assert landed == tmp_path / "spool" / sent.SeriesInstanceUID / f"{sent.SOPInstanceUID}.dcm"
    assert pydicom.dcmread(landed) == sent
    assert pydicom.dcmread(landed).file_meta.TransferSyntaxUID == syntax
    assert not [record for record in caplog.records if record.name.startswith("pynetdicom")]


def test_the_senders_first_readable_transfer_syntax_is_chosen(receiver):
    for first, second in itertools.permutations([uid.JPEGBaseline8Bit, uid.ExplicitVRLittleEndian]):
        sender = AE("SCANNER")
        sender.add_requested_context(uid.VLWholeSlideMicroscopyImageStorage, [uid.MPEG2MPML, first, second])
        association = sender.associate(HOST, receiver.port, ae_title="HISTOLOOP")
        association.release()
        assert association.accepted_contexts[0].transfer_syntax == [first]


def test_an_instance_is_not_held_in_memory(receiver, tmp_path):
    [path] = write_scan(
        tmp_path, np.zeros((4096, 4096, 3), np.uint8), syntax=uid.ExplicitVRLittleEndian, downsamples=[1]
    )
    command = [
        sys.executable,
        *f"-m pynetdicom storescu -cx -aet SCANNER -aec HISTOLOOP {HOST} {receiver.port}".split(),
        path,
    ]
    tracemalloc.start()
    try:
        subprocess.run(command, check=True)
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 5
    finally:
        tracemalloc.stop()
    assert len(spooled(tmp_path)) == 1


@pytest.mark.parametrize(
    ("called", "calling"), [("HISTOLOOP", "UNKNOWN"), ("HISTOLOOP", "ELSEWHERE"), ("OTHER", "SCANNER")]
)
def test_only_allowed_senders_are_heard(receiver, called, calling):
    with pytest.raises(Refused, match="not recognised"):
        echo(HOST, receiver.port, called, calling)
    echo(HOST, receiver.port, "HISTOLOOP", "SCANNER")


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
@pytest.mark.parametrize(
    "wrong",
    [{"SeriesInstanceUID": ".."}, {"SeriesInstanceUID": ""}, {"SOPClassUID": uid.CTImageStorage}],
    ids=["outside", "empty", "not a slide"],
)
def test_a_wrong_instance_is_refused_and_leaves_nothing(receiver, tmp_path, wrong):
    [path] = write_scan(tmp_path / "scan", striped_slide(), downsamples=[1], **wrong)
    with pytest.raises(Refused):
        send(receiver, path)
    assert [each for each in tmp_path.rglob("*") if each.is_file()] == [path]


@pytest.mark.parametrize("moment", ["writing", "syncing"])
def test_a_full_disk_is_worth_retrying(receiver, tmp_path, monkeypatch, moment):
    path, real_open = write_scan(tmp_path, striped_slide())[0], Path.open

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        if moment == "writing":
            patch.setattr(Path, "open", lambda at, mode: full() if mode == "ab" else real_open(at, mode))
            patch.setattr(Path, "read_bytes", lambda at: real_open(at, "rb").read())
        else:
            patch.setattr(os, "fsync", full)
        with pytest.raises(Unavailable, match="out of resources"):
            send(receiver, path)
    assert not spooled(tmp_path)
    send(receiver, path)
    assert len(spooled(tmp_path)) == 1


def test_a_broken_transfer_leaves_nothing(receiver, tmp_path, monkeypatch):
    path = write_scan(tmp_path, striped_slide(), syntax=uid.ExplicitVRLittleEndian)[0]
    whole = DIMSEMessage.encode_msg
    monkeypatch.setattr(DIMSEMessage, "encode_msg", lambda *arguments: list(whole(*arguments))[:-1])
    sender = AE("SCANNER")
    sender.add_requested_context(uid.VLWholeSlideMicroscopyImageStorage, uid.ExplicitVRLittleEndian)
    sender.dimse_timeout = 2
    association = sender.associate(HOST, receiver.port, ae_title="HISTOLOOP")
    (sending := threading.Thread(target=association.send_c_store, args=[path])).start()
    assert eventually(lambda: spooled(tmp_path), 10)[0].name.startswith(".")
    sending.join()
    eventually(lambda: not spooled(tmp_path), 10)


def test_a_taken_port_and_a_stopped_receiver(receiver, tmp_path):
    with pytest.raises(SetupError, match=str(receiver.port)):
        Receiver(HOST, receiver.port, "HISTOLOOP", {}, tmp_path).start()
    receiver.stop()
    with pytest.raises(Unavailable):
        echo(HOST, receiver.port, "HISTOLOOP", "SCANNER")


def test_tls_with_a_silent_caller_in_the_way(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    making = f"req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST}"
    subprocess.run([program("openssl"), *making.split(), "-keyout", key, "-out", certificate], check=True)
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    serving.load_cert_chain(certificate, key)
    receiver = Receiver(HOST, 0, "HISTOLOOP", {"SCANNER": HOST}, tmp_path / "spool", serving)
    receiver.start()
    try:
        with socket.create_connection((HOST, receiver.port)):
            send(receiver, write_scan(tmp_path, striped_slide())[0], ssl.create_default_context(cafile=certificate))
        with pytest.raises(Unavailable):
            echo(HOST, receiver.port, "HISTOLOOP", "SCANNER", ssl.create_default_context())
    finally:
        receiver.stop()
    assert len(spooled(tmp_path)) == 1


def test_a_real_pacs_that_says_no_or_is_down(orthanc, tmp_path):
    content = write_scan(tmp_path, striped_slide())[1].read_bytes()
    echo(HOST, orthanc.dicom_port, orthanc.ae_title, "HISTOLOOP")
    with pytest.raises(Refused):
        store(HOST, orthanc.dicom_port, "OTHER", "HISTOLOOP", content)
    with pytest.raises(Unavailable, match="401"):
        stow(orthanc.url, content, {})
    orthanc.stop()
    with pytest.raises(Unavailable) as raised:
        stow(orthanc.url.replace("//", "//user:hidden@"), content, {})
    assert "hidden" not in str(raised.value)
    with pytest.raises(Unavailable):
        store(HOST, orthanc.dicom_port, orthanc.ae_title, "HISTOLOOP", content)


def failed(reason):
    return json.dumps({"00081198": {"vr": "SQ", "Value": [{"00081197": {"vr": "US", "Value": [reason]}}]}})


@pytest.mark.parametrize(
    ("status", "body", "error"),
    [
        (200, "", None),
        (202, '{"00081199": {"vr": "SQ", "Value": [{}]}}', None),
        (409, failed(0x0111), None),
        (200, failed(0x0110), Refused),
        (202, failed(0xC000), Refused),
        (409, failed(0xA700), Unavailable),
        (200, '<NativeDicomModel><DicomAttribute tag="00081198"><Item/></DicomAttribute></NativeDicomModel>', Refused),
        (200, "<html>Sign in</html>", Unavailable),
        (307, "", Refused),
        (415, "", Refused),
        (429, "", Unavailable),
        (503, "", Unavailable),
    ],
)
def test_what_a_stow_reply_means(status, body, error):
    paths = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.send_header("Location", "/moved")
            self.end_headers()
            self.wfile.write(body.encode())

    with http.server.HTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            stow(f"http://{HOST}:{server.server_port}/web/", b"content", {})
            raised = None
        except (Refused, Unavailable) as failure:
            raised = type(failure)
        finally:
            server.shutdown()
    assert (raised, paths) == (error, ["/web/studies"])
