"""A cluster on loopback: PostgreSQL, MinIO and each service as a process of its own, with TLS on every hop."""

import datetime
import ipaddress
import os
import pwd
import secrets
import shutil
import signal
import ssl
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from minio import Minio

import histoloop
from tests.cluster.programs import eventually, free_port, program

WORKERS = ("features", "inference", "outliers", "generative", "cells")


def write_certificates(folder):
    """ca.pem, and cert.pem with key.pem for localhost."""
    own, signer, now = (
        ec.generate_private_key(ec.SECP256R1()),
        ec.generate_private_key(ec.SECP256R1()),
        datetime.datetime.now(datetime.UTC),
    )
    names = x509.SubjectAlternativeName([x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    usage = x509.KeyUsage(*[False] * 5, True, True, False, False)
    for name, key, extensions in (("ca", signer, [x509.BasicConstraints(True, None), usage]), ("cert", own, [names])):
        subject, issuer = (x509.Name.from_rfc4514_string(f"CN=test {each}") for each in (name, "ca"))
        day = datetime.timedelta(1)
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        extensions += [x509.SubjectKeyIdentifier.from_public_key(key.public_key())]
        for extension in [*extensions, x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())]:
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        (folder / f"{name}.pem").write_bytes(
            builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        )
    plain = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / "key.pem").write_bytes(own.private_bytes(*plain))


class Process:
    """One that can be killed and started again, at the same address."""

    def __init__(self, command, log, is_ready, **options):
        self._command, self.log, self.is_ready, self._options = [*map(str, command)], log, is_ready, options
        self.popen = None

    def start(self):
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(self._command, stdout=log, stderr=log, **self._options)
        return self

    def wait(self):
        eventually(lambda: self.popen.poll() is not None or self.is_ready())
        assert self.popen.poll() is None, self.log.read_text()[-3000:]
        return self

    def kill(self):
        if self.popen and self.popen.poll() is None:
            family = [own := psutil.Process(self.popen.pid), *own.children(True)]
            for each in family:
                with suppress(psutil.NoSuchProcess):
                    each.send_signal(signal.SIGKILL)
            self.popen.wait()
            psutil.wait_procs(family, 2)


def fetch(url, context=None):
    """Its status and text, or (0, "") if nothing answers."""
    try:
        with urllib.request.urlopen(url, timeout=5, context=context) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


class Cluster:
    """`up()` starts the stores, and then whichever services have been added."""

    def __init__(self):
        # Not under pytest's own folder, which PostgreSQL's user may not enter.
        self.folder = Path(tempfile.mkdtemp(prefix="histoloop-cluster-"))
        self.folder.chmod(0o755)
        write_certificates(self.folder)
        self.ca, self.token, self._secret = self.folder / "ca.pem", secrets.token_hex(20), secrets.token_hex(20)
        self.trusting = ssl.create_default_context(cafile=self.ca)
        self.ports = {name: free_port() for name in ("postgres", "minio", "orchestrator", "gateway")}
        self.url, self.page = (
            f"grpcs://localhost:{self.ports['orchestrator']}",
            f"https://localhost:{self.ports['gateway']}",
        )
        self.database_url = f"postgresql://histoloop:{self._secret}@localhost:{self.ports['postgres']}/postgres?sslmode=verify-full&sslrootcert={self.ca}"
        self.s3 = Minio(
            f"localhost:{self.ports['minio']}",
            access_key="histoloop",
            secret_key=self._secret,
            region="us-east-1",
            http_client=urllib3.PoolManager(ssl_context=self.trusting),
        )
        self.processes, self.monitors = {}, {}
        self.environment = {
            "HISTOLOOP_TLS_CERT": self.folder / "cert.pem",
            "HISTOLOOP_TLS_KEY": self.folder / "key.pem",
            "HISTOLOOP_TLS_CA": self.ca,
            "HISTOLOOP_S3_URL": f"https://localhost:{self.ports['minio']}/histoloop",
            "HISTOLOOP_S3_ACCESS_KEY": "histoloop",
            "HISTOLOOP_S3_SECRET_KEY": self._secret,
            "HISTOLOOP_WORKER_TOKEN": secrets.token_hex(20),
        }
        self._own = {
            "HISTOLOOP_DATABASE_URL": self.database_url,
            "HISTOLOOP_TOKEN": self.token,
            "HISTOLOOP_GATEWAY_TOKEN": secrets.token_hex(20),
        }

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in reversed(self.processes.values()):
            process.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def stores(self):
        self.processes["minio"], self.processes["postgres"] = self._minio().start(), self._postgres().start()
        for process in self.processes.values():
            process.wait()
        return self

    def services(self, features=1, gateway=True, workers=WORKERS, **settings):
        addresses = {}
        for service in workers:
            ports = [
                self.worker(service, f"{service}{number}", **settings)
                for number in range(features if service == "features" else 1)
            ]
            addresses[f"HISTOLOOP_{service.upper()}_ADDRESS"] = ",".join(f"grpcs://localhost:{port}" for port in ports)
        self.serve("orchestrator", "orchestrator", self.environment | self._own | addresses | settings)
        if gateway:
            own = {name: value for name, value in self.environment.items() if "TLS" in name}
            own |= {"HISTOLOOP_WORKSPACE": self.url, "HISTOLOOP_TOKEN": self._own["HISTOLOOP_GATEWAY_TOKEN"]}
            self.serve("gateway", "gateway", own | {"HISTOLOOP_PUBLIC_URL": self.page} | settings)
        for process in self.processes.values():
            process.wait()
        return self

    def worker(self, service, name, **settings):
        """Gives its port."""
        self.serve(service, name, self.environment | settings)
        return self.ports[name]

    def serve(self, service, name, settings):
        port, monitor = self.ports.setdefault(name, free_port()), free_port()
        self.monitors[name] = f"http://127.0.0.1:{monitor}"
        own = {
            "HISTOLOOP_WORKSPACE": self.folder / name,
            "HISTOLOOP_LISTEN": f"127.0.0.1:{port}",
            "HISTOLOOP_MONITOR_LISTEN": f"127.0.0.1:{monitor}",
        }
        self.processes[name] = Process(
            [sys.executable, "-m", "histoloop", "serve", service],
            self.folder / f"{name}.log",
            lambda: fetch(f"http://127.0.0.1:{monitor}/readyz")[0] == 200,
            env=_environment(own | settings),
        ).start()

    def run(self, *words):
        """A command as it runs in the orchestrator's pod."""
        settings = self.environment | self._own | {"HISTOLOOP_WORKSPACE": self.folder / "upkeep"}
        command = [sys.executable, "-m", "histoloop", *map(str, words)]
        return subprocess.run(command, env=_environment(settings), capture_output=True, text=True, check=False)

    def connect(self, token=None, **options):
        return histoloop.connect(self.url, token=token or self.token, ca=self.ca, **options)

    def sql(self, statement):
        with psycopg.connect(self.database_url, autocommit=True, connect_timeout=3) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def objects(self):
        return [each.object_name for each in self.s3.list_objects("histoloop", recursive=True)]

    def metric(self, name, series):
        lines = fetch(f"{self.monitors[name]}/metrics")[1].splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(series))

    def _minio(self):
        (certificates := self.folder / "minio-certificates").mkdir()
        shutil.copy(self.folder / "cert.pem", certificates / "public.crt")
        shutil.copy(self.folder / "key.pem", certificates / "private.key")
        address = f"127.0.0.1:{self.ports['minio']}"
        settings = {
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_ROOT_USER": "histoloop",
            "MINIO_ROOT_PASSWORD": self._secret,
        }
        return Process(
            [program("minio"), "server", self.folder / "minio", "--address", address, "--certs-dir", certificates],
            self.folder / "minio.log",
            lambda: fetch(f"https://{address}/minio/health/cluster", self.trusting)[0] == 200,
            env=_environment(settings),
        )

    def _postgres(self):
        (own := self.folder / "postgres").mkdir(exist_ok=True)
        user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        # Popen's own `user` forks this process, which gRPC's threads make unsafe: the child sometimes dies.
        as_user = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"] * (
            os.geteuid() == 0
        )
        (own / "password").write_text(self._secret)
        Path(shutil.copy(self.folder / "key.pem", own)).chmod(0o600)
        for path in (own, *own.iterdir()):
            os.chown(path, user.pw_uid, -1)
        begin = [
            *as_user,
            program("initdb"),
            "data",
            "-U",
            "histoloop",
            "--pwfile=password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run(
            [*begin, "--locale=C", "--locale-provider=icu", "--icu-locale=en"],
            check=True,
            capture_output=True,
            cwd=own,
        )
        settings = {
            "port": self.ports["postgres"],
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "ssl": "on",
            "ssl_cert_file": self.folder / "cert.pem",
            "ssl_key_file": own / "key.pem",
            "shared_buffers": "32MB",
        }

        def is_ready():
            with suppress(psycopg.OperationalError):
                return self.sql("SELECT 1")
            return False

        flags = (f"--{name}={value}" for name, value in settings.items())
        command = [*as_user, program("postgres"), "-D", "data", *flags]
        return Process(command, self.folder / "postgres.log", is_ready, cwd=own)


def _environment(settings):
    return {name: str(value) for name, value in (dict(os.environ) | settings).items()}
