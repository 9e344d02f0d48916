import json
import os
import shutil
import ssl
import stat
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.cluster.programs import program
from tests.cluster.test_helm import SERVICES, STORES, WORKERS, handshake

pytestmark = pytest.mark.cluster

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
SECRETS = [
    f"HISTOLOOP_{name}"
    for name in ("ADMIN_TOKEN", "GATEWAY_TOKEN", "WORKER_TOKEN", "S3_ACCESS_KEY", "S3_SECRET_KEY", "DATABASE_PASSWORD")
]


def copy(parent):
    (parent / "my slides").mkdir()
    return shutil.copytree(DEPLOY, parent / "deploy", ignore=shutil.ignore_patterns(".env", "certificates", "helm"))


def prepare(folder, *arguments):
    program("openssl")
    return subprocess.run([folder / "prepare.sh", *arguments], cwd=folder.parent, capture_output=True, text=True)


def dotenv(folder):
    return dict(line.split("=", 1) for line in (folder / ".env").read_text().splitlines())


def compose(folder, *overrides, options=(), **environment):
    files = [f"--file={folder / name}" for name in ("compose.yaml", *overrides)]
    return subprocess.run(
        [program("docker-compose"), *files, *options, "config", "--format=json"],
        env={"PATH": os.environ["PATH"], "HOME": str(folder), **environment},
        capture_output=True,
        text=True,
    )


def configured(folder, *overrides, **environment):
    done = compose(folder, *overrides, **environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def mounted(config, name):
    return {
        Path("/run/secrets", secret.get("target", secret["source"])): Path(config["secrets"][secret["source"]]["file"])
        for secret in config["services"][name]["secrets"]
    }


def call(config, caller, callee, host):
    served = {path.name: source for path, source in mounted(config, callee).items()}
    pair = ("public.crt", "private.key") if callee == "minio" else ("tls.crt", "tls.key")
    authority = mounted(config, caller)[Path(config["services"][caller]["environment"]["HISTOLOOP_TLS_CA"])]
    handshake(*(served[name] for name in pair), authority.read_text(), host)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = copy(tmp_path_factory.mktemp("compose"))
    done = prepare(folder, "my slides", "Slides.example.org")
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def config(folder):
    return configured(folder)


def test_only_the_api_and_the_page_are_published(config):
    services = config["services"]
    assert set(services) == {"migrate", *SERVICES, *STORES}
    published = {name: [port["target"] for port in own["ports"]] for name, own in services.items() if "ports" in own}
    assert published == {"orchestrator": [7000], "gateway": [8443]}
    assert services["gateway"]["ports"][0]["host_ip"] == "0.0.0.0"
    for name, neighbours in {"postgresql": {"orchestrator", "migrate"}, "gateway": {"orchestrator"}}.items():
        sharing = {other for other, own in services.items() if own["networks"].keys() & services[name]["networks"]}
        assert sharing == {name, *neighbours}


def test_every_address_leads_to_a_server_whose_certificate_covers_it(config):
    services, reached = config["services"], set()
    for caller in ("migrate", *SERVICES):
        for variable, value in services[caller]["environment"].items():
            if "://" in (value or "") and variable not in ("HISTOLOOP_PUBLIC_URL", "HISTOLOOP_ROOTS"):
                url = urlsplit(value)
                assert url.scheme in ("https", "grpcs") or "sslmode=verify-full" in url.query
                assert services[caller]["networks"].keys() & services[url.hostname]["networks"]
                call(config, caller, url.hostname, url.hostname)
                reached.add(url.hostname)
    assert reached == {"orchestrator", *WORKERS, *STORES}

    assert services["gateway"]["environment"]["HISTOLOOP_PUBLIC_URL"] == "https://slides.example.org:8443"
    for name in ("orchestrator", "gateway"):
        for host in ("slides.example.org", "localhost", "127.0.0.1"):
            call(config, "gateway", name, host)
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        call(config, "orchestrator", "gateway", "postgresql")


def test_each_container_gets_only_its_own_secrets(folder, config):
    values = dotenv(folder)
    assert len({values[name] for name in SECRETS if len(values[name]) >= 32}) == len(SECRETS)
    s3 = {"HISTOLOOP_S3_ACCESS_KEY", "HISTOLOOP_S3_SECRET_KEY"}
    needed = {
        "orchestrator": set(SECRETS),
        "gateway": {"HISTOLOOP_GATEWAY_TOKEN"},
        "minio": s3,
        "postgresql": {"HISTOLOOP_DATABASE_PASSWORD"},
        **{name: {*s3, "HISTOLOOP_WORKER_TOKEN"} for name in WORKERS},
    }
    for name, secrets in needed.items():
        assert {secret for secret in SECRETS if values[secret] in json.dumps(config["services"][name])} == secrets
        assert [file.stem for file in mounted(config, name).values() if file.suffix == ".key"] == [name]


def test_other_users_of_the_machine_cannot_read_the_secrets(folder):
    assert stat.S_IMODE((folder / ".env").stat().st_mode) == 0o600
    assert stat.S_IMODE((folder / "certificates").stat().st_mode) == 0o700
    assert not (folder / "certificates/ca.key").exists()


@pytest.mark.parametrize("missing", SECRETS)
def test_a_missing_secret_is_refused(folder, missing):
    others = {name: value.strip("'") for name, value in dotenv(folder).items() if name != missing}
    refused = compose(folder, options=[f"--env-file={os.devnull}"], **others)
    assert refused.returncode
    assert f"{missing} is missing a value" in refused.stderr


def test_optional_settings_are_passed_on_only_when_set(folder, config):
    assert config["services"]["gateway"]["environment"].get("HISTOLOOP_OIDC_ISSUER") is None
    services = configured(folder, HISTOLOOP_OIDC_ISSUER="https://login.example.org", HISTOLOOP_TOKEN="mine")["services"]
    assert services["gateway"]["environment"]["HISTOLOOP_OIDC_ISSUER"] == "https://login.example.org"
    assert services["orchestrator"]["environment"]["HISTOLOOP_TOKEN"] == dotenv(folder)["HISTOLOOP_ADMIN_TOKEN"]


def test_the_overrides_add_gpus_and_weights(folder, config):
    services = configured(folder, "compose.gpu.yaml", "compose.weights.yaml", HISTOLOOP_WEIGHTS="/srv/w")["services"]
    changed = {name for name, own in services.items() if own != config["services"][name]}
    assert changed == {"features", "inference", "generative", "cells"}
    for name in changed:
        assert services[name]["environment"]["HISTOLOOP_DEVICE"] == "cuda"
        assert services[name]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    built = {own["image"]: own["build"]["args"]["FLAVOUR"] for own in services.values() if "build" in own}
    assert {name for name in SERVICES if built[services[name]["image"]] == "gpu"} == changed
    binds = {v["target"]: (v["source"], v["read_only"]) for v in services["features"]["volumes"] if "source" in v}
    assert binds == {"/slides": (str(folder.parent / "my slides"), True), "/weights": ("/srv/w", True)}
    assert services["cells"]["environment"]["HISTOLOOP_WEIGHTS"] == "/weights"


def test_the_hospital_service_is_an_override_with_a_token_of_its_own(folder, config):
    assert "HISTOLOOP_SITE is missing" in compose(folder, "compose.hospital.yaml", HISTOLOOP_HOSPITAL_TOKEN="t").stderr
    joined = configured(
        folder, "compose.hospital.yaml", HISTOLOOP_SITE="/srv/site", HISTOLOOP_HOSPITAL_TOKEN="own", PACS_SECRET="pacs"
    )
    own, gateway = joined["services"]["hospital"], config["services"]["gateway"]
    assert joined["services"] == config["services"] | {"hospital": own}
    for key in ("image", "pull_policy", "read_only", "cap_drop", "security_opt", "healthcheck", "networks"):
        assert own[key] == gateway[key]
    assert [own["environment"][name] for name in ("HISTOLOOP_TOKEN", "PACS_SECRET")] == ["own", "pacs"]
    assert not any(dotenv(folder)[secret] in json.dumps(own) for secret in SECRETS)
    assert [port["target"] for port in own["ports"]] == [2575, 11112]
    kept = {v["target"]: (v["source"], v.get("read_only", False)) for v in own["volumes"] if "source" in v}
    assert kept == {"/spool": ("spool", False), "/site": ("/srv/site", True)}
    call(joined, "hospital", "orchestrator", urlsplit(own["environment"]["HISTOLOOP_WORKSPACE"]).hostname)


@pytest.mark.parametrize(("status", "code"), [(200, 0), (503, 1)])
def test_the_health_check_follows_readiness(config, status, code):
    class Monitor(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status if self.path == "/readyz" else 200)
            self.end_headers()

    [(*_, check)] = {tuple(config["services"][name]["healthcheck"]["test"]) for name in SERVICES}
    assert '"127.0.0.1", 9090' in check
    with HTTPServer(("127.0.0.1", 0), Monitor) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        done = subprocess.run(
            [sys.executable, "-c", check.replace("9090", str(server.server_port))], capture_output=True
        )
    assert (done.returncode, done.stderr) == (code, b"")


def test_renewing_certificates_keeps_the_secrets(tmp_path):
    folder = copy(tmp_path)
    assert prepare(folder, "my slides").returncode == 0
    assert configured(folder)["services"]["gateway"]["ports"][0]["host_ip"] == "127.0.0.1"
    settings, authority = dotenv(folder), (folder / "certificates/ca.crt").read_text()

    assert "remove that folder" in prepare(folder, "my slides").stderr
    assert (folder / "certificates/ca.crt").read_text() == authority

    shutil.rmtree(folder / "certificates")
    assert prepare(folder, "my slides", "192.0.2.7").returncode == 0
    assert dotenv(folder) == settings
    call(configured(folder), "gateway", "orchestrator", "192.0.2.7")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [((), "usage"), (("absent",), "not a folder"), (("my slides", "https://example.org"), "without a scheme")],
)
def test_bad_arguments_leave_nothing_behind(tmp_path, arguments, advice):
    folder = copy(tmp_path)
    before = set(folder.iterdir())
    refused = prepare(folder, *arguments)
    assert refused.returncode
    assert advice in refused.stderr
    assert set(folder.iterdir()) == before
