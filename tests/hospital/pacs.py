"""A real PACS. Orthanc listens on every interface whatever its settings, so it gets a network of its own."""

import inspect
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import requests
from dicomweb_client import DICOMwebClient

from tests.cluster.programs import eventually, free_port, lacking, program

_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
_SERIES = "0020000D", "0020000E"


def _inside(command, listeners):
    """Runs in the new namespace. The inherited sockets still belong to the ordinary loopback, and are relayed."""
    import contextlib
    import fcntl
    import socket
    import struct
    import subprocess
    import sys
    import threading

    def pump(source, sink):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 18):
                sink.sendall(chunk)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def relay(listener):
        while True:
            outer, _ = listener.accept()
            try:
                inner = socket.create_connection(listener.getsockname())
            except OSError:
                outer.close()
                continue
            for ends in (outer, inner), (inner, outer):
                threading.Thread(target=pump, args=ends, daemon=True).start()

    set_flags, up = 0x8914, 1
    fcntl.ioctl(socket.socket(), set_flags, struct.pack("16sH22x", b"lo", up))
    for descriptor in listeners:
        threading.Thread(target=relay, args=[socket.socket(fileno=descriptor)], daemon=True).start()
    sys.exit(subprocess.call(command))


class Orthanc:
    ae_title, user, password = "PACS", "histoloop", "not-a-secret"

    def __init__(self, folder):
        self._folder, self._process = Path(folder), None
        self._http_port, self.dicom_port = free_port(), free_port()
        while self.dicom_port == self._http_port:
            self.dicom_port = free_port()
        self._root = f"http://127.0.0.1:{self._http_port}"
        self.url = f"{self._root}/dicom-web"
        self._session = requests.Session()
        self._session.auth, self._session.trust_env = (self.user, self.password), False

    def start(self):
        unshare = [program("unshare"), "-rn" if os.geteuid() else "-n"]
        if subprocess.run([*unshare, "true"], capture_output=True).returncode:
            lacking("network namespaces are not allowed here, and Orthanc is never run outside one")
        if not _PLUGIN.exists():
            lacking("Orthanc's DICOMweb plugin is absent; `make test` installs it")
        command = [program("/usr/sbin/Orthanc"), str(self._settings())]
        with (
            socket.create_server(("127.0.0.1", self._http_port)) as web,
            socket.create_server(("127.0.0.1", self.dicom_port)) as dimse,
            (self._folder / "orthanc.log").open("a") as log,
        ):
            listeners = [web.fileno(), dimse.fileno()]
            script = f"{inspect.getsource(_inside)}\n_inside({command!r}, {listeners})"
            self._process = subprocess.Popen(
                [*unshare, sys.executable, "-ISc", script], pass_fds=listeners, stdout=log, stderr=log, process_group=0
            )
        eventually(self._answers)
        return self

    def stop(self):
        if self._process and self._process.poll() is None:
            # An orderly shutdown takes seconds, and what Orthanc has acknowledged survives this.
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._session.close()

    def store(self, paths):
        for path in paths:
            self._session.post(f"{self._root}/instances", Path(path).read_bytes(), timeout=60).raise_for_status()

    def empty(self):
        for patient in self._session.get(f"{self._root}/patients", timeout=30).json():
            self._session.delete(f"{self._root}/patients/{patient}", timeout=30).raise_for_status()

    def datasets(self, modality):
        client = DICOMwebClient(self.url, session=self._session)
        found = client.search_for_series(search_filters={"Modality": modality})
        as_stored = (("application/dicom", "*"),)
        return [
            dataset
            for series in found
            for dataset in client.retrieve_series(*(series[tag]["Value"][0] for tag in _SERIES), media_types=as_stored)
        ]

    def _settings(self):
        self._folder.mkdir(parents=True, exist_ok=True)
        settings = {
            "StorageDirectory": str(self._folder / "store"),
            "IndexDirectory": str(self._folder / "store"),
            "SyncStorageArea": False,
            "HttpPort": self._http_port,
            "HttpThreadsCount": 16,
            "DicomPort": self.dicom_port,
            "DicomAet": self.ae_title,
            "DicomCheckCalledAet": True,
            "AuthenticationEnabled": True,
            "RegisteredUsers": {self.user: self.password},
            "Plugins": [str(_PLUGIN)],
        }
        (path := self._folder / "orthanc.json").write_text(json.dumps(settings))
        return path

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "orthanc.log").read_text()
        try:
            return self._session.get(f"{self._root}/system", timeout=30).ok
        except requests.ConnectionError:
            return False
