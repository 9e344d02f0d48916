import json
import os
import subprocess
import sys
import time

import grpc
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from google.protobuf.message_factory import GetMessageClass
from playwright.sync_api import expect

import histoloop
from histoloop.transport.link import Endpoint
from histoloop.v1 import (
    cells_pb2,
    features_pb2,
    generative_pb2,
    inference_pb2,
    orchestrator_pb2,
    outliers_pb2,
    worker_pb2,
)
from histoloop_server.orchestrator.access.policy import RULES
from tests import made
from tests.cluster.programs import eventually
from tests.cluster.servers import fetch
from tests.page.driving import on_show

pytestmark = pytest.mark.cluster

SERVICE = orchestrator_pb2.DESCRIPTOR.services_by_name["OrchestratorService"]
# Written out here, so that a new call is an admin's until someone says otherwise in two places.
ANYONES = {"Attach", "Detach", "ListStrategies", "ListProjects"}
VIEWERS = {
    *(
        "IdentifyReader",
        "GetProject",
        "GetProjectStatus",
        "GetJob",
        "ListJobs",
        "MeasureImages",
        "ListModels",
        "ListImages",
    ),
    *("ListPatches", "ReadPatches", "ReadRegion", "ReadOverview", "FindSimilar", "FindOutliers", "ListLabels"),
    *("ListFields", "ListCellModels"),
}
ANNOTATORS = {"NextBatch", "NextReads", "SubmitLabels", "UndoLabels", "TakeBack", "NextFields", "SaveFields"}
WORKSPACE_ADMINS = {"CreateProject", "DescribeEncoder", "DescribeWorkers", "ErasePatient"}


@pytest.fixture(scope="module")
def site(remote, encoder, tiles):
    """A project with a job, and tokens by their holders' names."""
    own, other = (remote.create_project(name, made.CLASSES, encoder=encoder) for name in ("guarded", "elsewhere"))
    (job := own.add(tiles[0])).wait()
    tokens = {role: own.access.create_token(role, role) for role in ("viewer", "annotator", "admin")}
    return own, job, tokens | {"stranger": other.access.create_token("stranger", "admin")}


def outcome(cluster, name, method, token, **fields):
    """With a request that has those of the fields that it can have."""
    kind = GetMessageClass(method.input_type)
    request = kind(**{key: value for key, value in fields.items() if key in method.input_type.fields_by_name})
    endpoint = Endpoint.of_url(f"grpcs://localhost:{cluster.ports[name]}", token, cluster.ca)
    with endpoint.open() as channel:
        call = channel.unary_stream(f"/{method.containing_service.full_name}/{method.name}")
        try:
            next(call(request.SerializeToString(), timeout=60, metadata=endpoint.metadata if token else ()))
        except grpc.RpcError as error:
            return error.code()
    return grpc.StatusCode.OK


@pytest.mark.parametrize("method", list(SERVICE.methods), ids=lambda method: method.name)
def test_every_call_refuses_no_token_a_wrong_role_and_another_projects_user(cluster, site, method):
    project, job, tokens = site

    def is_refused(who, **fields):
        fields = {"project": project.name, "upload_project": project.name, "job_id": job.id, "annotator": who, **fields}
        return outcome(cluster, "orchestrator", method, tokens[who], **fields) == grpc.StatusCode.PERMISSION_DENIED

    for token in ("", "x" * 43, cluster.environment["HISTOLOOP_WORKER_TOKEN"]):
        assert outcome(cluster, "orchestrator", method, token, project=project.name) == grpc.StatusCode.UNAUTHENTICATED
    assert is_refused("stranger") == (method.name not in ANYONES)
    assert is_refused("viewer") == (method.name not in ANYONES | VIEWERS)
    assert is_refused("annotator") == (method.name not in ANYONES | VIEWERS | ANNOTATORS)
    if "job_id" in method.input_type.fields_by_name:
        assert is_refused("stranger", project="elsewhere")
    if method.name in ANNOTATORS | {"ListLabels"}:
        assert is_refused("annotator", annotator="someone else")
    if method.name == "ListFields":
        assert is_refused("annotator", with_nuclei=True)
        assert is_refused("viewer", patch_ids=["any"])
    if method.name in WORKSPACE_ADMINS:
        assert is_refused("admin")
    elif method.name not in ANYONES | {"ListJobs", "IdentifyReader"}:
        assert is_refused("admin", project="", upload_project="", job_id="")


def test_the_policy_lists_exactly_the_calls_that_there_are():
    assert set(RULES) == {*SERVICE.methods_by_name, "ServerReflectionInfo"}


@pytest.mark.parametrize(
    "module", [features_pb2, inference_pb2, outliers_pb2, generative_pb2, cells_pb2], ids=lambda module: module.__name__
)
def test_every_call_of_a_worker_refuses_even_an_admin(cluster, module):
    (own,), (common,) = (each.DESCRIPTOR.services_by_name.values() for each in (module, worker_pb2))
    name = f"{own.name.removesuffix('Service').lower()}0"
    found = {
        outcome(cluster, name, method, token)
        for method in (*own.methods, *common.methods)
        for token in ("", cluster.token)
    }
    assert found == {grpc.StatusCode.UNAUTHENTICATED}


def test_a_user_is_told_only_of_their_own_projects_and_an_annotator_stays_blind(cluster, site, tiles):
    project, _, tokens = site
    with cluster.connect(tokens["stranger"]) as hl:
        assert ([each.name for each in hl.projects()], hl.jobs()) == (["elsewhere"], [])
        for name in ("guarded", "absent"):
            with pytest.raises(histoloop.Forbidden, match=r"^GetProject needs the role viewer in that project"):
                hl.project(name)
        assert (
            outcome(
                cluster,
                "orchestrator",
                SERVICE.methods_by_name["AddImages"],
                tokens["stranger"],
                project="elsewhere",
                sources=[{"given": "x", "path": str(tiles[0])}],
            )
            == grpc.StatusCode.PERMISSION_DENIED
        )
    with cluster.connect(tokens["annotator"]) as hl:
        own = hl.project("guarded")
        own.label({(patch := own.next_reads(1)[0]): "tumour"})
        assert (
            own.labels(own=True)["annotator"].to_pylist()
            == own.insight.review("annotator")["annotator"].to_pylist()
            == ["annotator"]
        )
        for call in (
            own.labels,
            own.insight.review,
            own.readers.disputes,
            own.study.cases,
            lambda: own.readers.adjudicate({patch: "stroma"}),
        ):
            with pytest.raises(histoloop.Forbidden):
                call()
    assert project.labels()["annotator"].to_pylist() == ["annotator"]


def test_a_token_is_kept_only_as_a_hash_and_ends_when_revoked_or_expired(cluster, site):
    access = site[0].access
    token, brief = access.create_token("leaver", "viewer"), access.create_token("brief", "viewer", days=1e-6)
    assert token not in str(cluster.sql("SELECT * FROM grants"))
    with cluster.connect(token) as hl:
        project = hl.project("guarded")
        access.revoke("leaver")
        with pytest.raises(histoloop.AccessDenied, match="withdrawn"):
            project.status()
    time.sleep(0.1)
    with pytest.raises(histoloop.AccessDenied):
        cluster.connect(brief)
    assert {grant.name for grant in access.grants()} == {"viewer", "annotator", "admin"}


def test_groups_of_the_sign_in_provider_have_their_roles(cluster, provider, remote, site):
    site[0].access.grant_group("readers", "annotator")
    site[0].access.grant_group("guests", "viewer")
    with cluster.connect(provider.token("first-reader", ["guests", "readers", "unknown"])) as hl:
        assert (hl.annotator, [project.name for project in hl.projects()]) == ("first-reader", ["guarded"])
        assert len(hl.project("guarded").next_reads(1)) == 1
        site[0].access.revoke("readers", group=True)
        with pytest.raises(histoloop.Forbidden):
            hl.project("guarded").next_reads()
    for changes in (
        {"exp": time.time() - 100},
        {"aud": "another"},
        {"iss": "http://127.0.0.1:1"},
        {"algorithm": "none"},
        {"key": rsa.generate_private_key(65537, 2048)},
    ):
        with pytest.raises(histoloop.AccessDenied, match="not valid"):
            cluster.connect(provider.token("first-reader", ["guests"], **changes))
    site[0].access.revoke("guests", group=True)


@pytest.mark.browser
def test_a_reader_signs_in_at_the_page_chooses_a_project_and_labels(cluster, provider, browser, remote_project, tiles):
    provider.user = "second-reader", ["team"]
    for name, role in (("to see", "viewer"), ("to läbel", "annotator")):
        (project := remote_project(name)).add(tiles[0]).wait()
        project.access.grant_group("team", role)
    with browser.new_context(ignore_https_errors=True) as context:
        (page := context.new_page()).goto(cluster.page)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("link")).to_have_text(["Slides", "Map", "Progress"])
        page.get_by_label("Project").select_option("to läbel")
        shown = on_show(page)
        page.keyboard.press("2")
        eventually(lambda: len(project.labels()))
    assert project.labels().select(["id", "label", "annotator"]).to_pylist() == [
        {"id": shown.partition("~")[0], "label": "stroma", "annotator": "second-reader"}
    ]
    assert fetch(f"https://127.0.0.1:{cluster.ports['gateway']}/", cluster.trusting)[0] == 421


def test_views_labels_exports_deletions_and_refusals_are_audited(cluster, remote, remote_project, tiles, tmp_path):
    (project := remote_project()).add(tiles[0]).wait()
    with cluster.connect(project.access.create_token("reader", "annotator")) as hl:
        own = hl.project(project.name)
        (patch,) = own.next_reads(1)
        assert patch.image() == patch.image()
        own.label({patch: "tumour"})
        with pytest.raises(histoloop.Forbidden):
            own.labels()
    project.export_labels(tmp_path / "labels.csv")
    remote.delete_project(project.name)
    events = [event for event in remote.access.audit().to_pylist() if event["project"] == project.name]
    assert [
        (e["who"], e["action"], e["allowed"], patch.id[:32] in e["subject"])
        for e in events
        if e["who"] == "reader" or e["action"] in ("export", "delete")
    ] == [
        ("reader", "view", True, True),
        ("reader", "label", True, True),
        ("reader", "export", False, False),
        ("owner", "export", True, False),
        ("owner", "delete", True, False),
    ]
    logged = [
        json.loads(line)
        for line in cluster.processes["orchestrator"].log.read_text().splitlines()
        if events[-1]["request_id"] in line
    ]
    assert [(entry["method"], entry["outcome"]) for entry in logged] == [("DeleteProject", "ok")]


def test_an_untrusted_certificate_and_plain_text_are_refused(cluster):
    for url in (cluster.url, cluster.url.replace("grpcs", "grpc")):
        with pytest.raises(histoloop.Unavailable, match="trusts its certificate"):
            histoloop.connect(url, token=cluster.token)


@pytest.mark.parametrize(
    ("service", "has_tls", "lacking"),
    [
        ("orchestrator", False, "HISTOLOOP_TLS_CERT"),
        ("features", False, "HISTOLOOP_TLS_CERT"),
        ("gateway", False, "HISTOLOOP_TLS_CERT"),
        ("orchestrator", True, "HISTOLOOP_TOKEN, of 32"),
        ("outliers", True, "HISTOLOOP_WORKER_TOKEN, of 32"),
        ("gateway", True, "HISTOLOOP_PUBLIC_URL"),
    ],
)
def test_nothing_listens_beyond_loopback_without_tls_and_a_real_secret(cluster, tmp_path, service, has_tls, lacking):
    settings = {name: str(value) for name, value in cluster.environment.items() if "TLS" in name and has_tls}
    settings |= {"HISTOLOOP_LISTEN": "0.0.0.0:0", "HISTOLOOP_TOKEN": "short", "HISTOLOOP_WORKER_TOKEN": "short"}
    command = [sys.executable, "-m", "histoloop", "serve", service, "--workspace", tmp_path]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 1
    assert lacking in done.stderr


def test_a_worker_that_was_given_a_gpu_and_has_none_is_not_ready(cluster):
    for service in ("features", "outliers", "inference"):
        cluster.worker(service, name := f"gpu-{service}", HISTOLOOP_DEVICE="cuda", CUDA_VISIBLE_DEVICES="")
        eventually(lambda name=name: "fallen back to the CPU" in fetch(f"{cluster.monitors[name]}/readyz")[1])
        assert [fetch(f"{cluster.monitors[name]}/{probe}")[0] for probe in ("readyz", "livez")] == [503, 200]
        cluster.processes.pop(name).kill()
