"""Builds the Dockerfile on a stand-in for the Python image, so that no image registry is needed.

The stand-in borrows this machine's programs and this environment's libraries through read-only mounts. pip finds torch
and the rest already there, while the wheel, the page and histoloop's installation are really made.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from histoloop.version import __version__
from tests.cluster.programs import lacking, program

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

ROOT = Path(__file__).resolve().parents[2]
PRIVATE = [
    ".git/config",
    ".venv/pyvenv.cfg",
    "build/demo/sample.svs",
    "clients/python/histoloop-workspace/histoloop.db",
    "clients/web/node_modules/left-over.js",
    "deploy/.env",
    "deploy/certificates/gateway.key",
    "histoloop-workspace/histoloop.db",
]
REGISTRY_SETTINGS = re.compile(
    r"PIP_(INDEX_URL|CERT|DEFAULT_TIMEOUT)|NPM_CONFIG_REGISTRY|NODE_EXTRA_CA_CERTS|SSL_CERT_FILE", re.IGNORECASE
)


class Builder:
    def __init__(self, folder):
        self.folder = folder
        self.mounts = []

    def run(self, *arguments):
        storage = ["--storage-driver=vfs", f"--root={self.folder / 'images'}", f"--runroot={self.folder / 'state'}"]
        return subprocess.run([program("buildah"), *storage, *map(str, arguments)], capture_output=True, text=True)

    def output(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout.strip()

    def building(self, context, *options):
        fixed = ["bud", "--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/stand-in", *self.mounts]
        return [*fixed, f"--file={context / 'deploy/Dockerfile'}", *options, context]

    def inside(self, container, *command):
        return self.output("run", "--isolation=chroot", *self.mounts, container, "--", *command)

    def make_stand_in(self):
        container = self.output("from", "scratch")
        root = Path(self.output("mount", container))

        def lend(source, target):
            (root / target.relative_to("/")).mkdir(parents=True, exist_ok=True)
            self.mounts.append(f"--volume={source}:{target}:ro")

        for folder in map(Path, ("/usr", "/bin", "/lib", "/lib64", "/etc/ssl")):
            if folder.is_symlink():
                (root / folder.relative_to("/")).symlink_to(folder.readlink())
            elif folder.exists():
                lend(folder, folder)
        python = Path(sys.executable).resolve()
        if not python.is_relative_to("/usr"):
            lend(python.parents[1], python.parents[1])
        for name in ("tmp", "lent/bin", "lent/python", "lent/empty-index"):
            (root / name).mkdir(parents=True)
        (root / "tmp").chmod(0o1777)
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        (root / "etc/group").write_text("root:x:0:\n")
        (root / "lent/bin/python").symlink_to(python)

        libraries = Path(sysconfig.get_path("purelib"))
        lend(libraries, Path("/lent/libraries"))
        for library in libraries.iterdir():
            if "histoloop" not in library.name:
                (root / "lent/python" / library.name).symlink_to(f"/lent/libraries/{library.name}")

        settings = {name: value for name, value in os.environ.items() if REGISTRY_SETTINGS.fullmatch(name)}
        settings |= {"PATH": "/lent/bin:/usr/bin:/bin", "PYTHONPATH": "/lent/python"}
        self.output("config", *(f"--env={name}={value}" for name, value in settings.items()), container)
        self.output("commit", "--rm", container, "localhost/stand-in")


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    if sys.platform != "linux" or os.geteuid():
        lacking("building an image without a container engine needs root on Linux")
    builder = Builder(tmp_path_factory.mktemp("buildah"))
    builder.make_stand_in()
    yield builder
    builder.output("rm", "--all")
    builder.output("rmi", "--all", "--force")


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    """The tracked files, and the private ones that a checkout in use gathers."""
    folder = tmp_path_factory.mktemp("context")
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    for name in [*(name for name in tracked if (ROOT / name).is_file()), *PRIVATE]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name in PRIVATE:
            (folder / name).write_text("private")
        else:
            shutil.copy(ROOT / name, folder / name)
    return folder


@pytest.fixture(scope="module")
def container(builder, context):
    builder.output(
        *builder.building(context, "--tag=histoloop", "--build-arg=TORCH_CPU_INDEX=file:///lent/empty-index")
    )
    return builder.output("from", "--pull-never", "localhost/histoloop")


def test_the_entry_point_runs_as_a_numbered_user_who_cannot_change_it(builder, container):
    settings = json.loads(builder.output("inspect", container))["OCIv1"]["config"]
    assert settings["User"] == "10001:10001"
    assert builder.inside(container, *settings["Entrypoint"], "--version") == __version__
    # buildah does not find a borrowed program by its bare name.
    assert builder.inside(container, "/usr/bin/id").startswith("uid=10001(histoloop) gid=10001(histoloop)")
    assert builder.inside(container, "/usr/bin/find", "/opt/histoloop", "/scratch", "-writable") == "/scratch"


def test_the_image_holds_the_services_and_the_built_page_but_no_sources(builder, container):
    where = "import histoloop_server; print(*histoloop_server.__path__)"
    package = Path(builder.inside(container, "python", "-c", where))
    assert package.is_relative_to("/opt/histoloop")
    root = Path(builder.output("mount", container))
    page = root / package.relative_to("/") / "gateway/static"
    assert "main.js" in (page / "index.html").read_text()
    assert "OpenSeadragon" in (page / "main.js").read_text()
    assert not (root / "source").exists()


def test_private_files_stay_out_of_the_build(builder, context, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY . /\n")
    builder.output("bud", "--isolation=chroot", f"--file={tmp_path / 'Dockerfile'}", "--tag=context", context)
    root = Path(builder.output("mount", builder.output("from", "--pull-never", "localhost/context")))
    assert (root / "pyproject.toml").exists()
    assert [name for name in PRIVATE if (root / name).exists()] == []


def test_an_unknown_flavour_is_refused(builder, context):
    refused = builder.run(*builder.building(context, "--build-arg=FLAVOUR=cuda"))
    assert refused.returncode
    assert "FLAVOUR must be cpu or gpu, not cuda." in refused.stderr
