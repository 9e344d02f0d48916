"""The gateway's guards, over HTTP."""

import http.client
import io
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest

import histoloop
from histoloop_server.gateway import (
    cell_effort,
    cell_results,
    correcting,
    labelling,
    overview,
    owning,
    results,
    viewing,
)
from histoloop_server.gateway.app import create_app
from tests import made
from tests.page.driving import Labelling

OWNERS = (owning, results, cell_results)
ROUTES = [
    (module, method, re.sub(r"\{\w+\}", "x", route.path))
    for module in (labelling, overview, viewing, correcting, cell_effort, *OWNERS)
    for route in module.router.routes
    for method in route.methods
]
SAVE = {"receipt": "r", "id": "nonsense", "x": 0, "y": 0, "version": 0, "state": "draft", "seconds": 1}
MARK = {"id": 1, "kind": 0, "x": 1, "y": 1, "outline": [], "confidence": None}


@pytest.fixture(scope="module")
def server(workspace, hl, tiles, encoder):
    hl.create_project("page", made.CLASSES, encoder=encoder).add(tiles[0]).wait()
    with Labelling(workspace, "--project", "page") as started:
        yield started


def call(server, path, body=None, token=None, **headers):
    connection = http.client.HTTPConnection(server.address.removeprefix("http://"), timeout=60)
    headers |= {
        "Authorization": f"Bearer {server.token if token is None else token}",
        "Content-Type": "application/json",
    }
    connection.request("GET" if body is None else "POST", path, body if body is None else json.dumps(body), headers)
    response = connection.getresponse()
    response.content = response.read()
    connection.close()
    return response


@pytest.fixture(scope="module")
def tokens(hl, server, encoder):
    own, other = hl.project("page").access, hl.create_project("other", made.CLASSES, encoder=encoder).access
    return {role: own.create_token(role, role) for role in ("viewer", "annotator")} | {
        "stranger": other.create_token("x", "admin")
    }


@pytest.mark.cluster
@pytest.mark.parametrize(("module", "method", "path"), ROUTES)
def test_every_route_refuses_no_token_a_wrong_role_and_another_projects_user(server, tokens, module, method, path):
    def status(token):
        return call(server, f"/api{path}", {} if method == "POST" else None, token, **{"X-Project": "page"}).status

    assert [status(""), status("x" * 43), status(tokens["stranger"])] == [401, 401, 403]
    assert (status(tokens["annotator"]) == 403) == (module in OWNERS)
    assert (status(tokens["viewer"]) == 403) == (
        module in (*OWNERS, correcting) or (module is labelling and path != "/examples")
    )


def test_those_are_all_the_routes_but_the_ways_in():
    paths = create_app(None, {}, "").openapi()["paths"]
    served = {(method.upper(), re.sub(r"\{\w+\}", "x", path)[4:]) for path in paths for method in paths[path]}
    assert served - {route[1:] for route in ROUTES} == {("POST", "/login"), ("GET", "/sign-in"), ("POST", "/sign-in")}


def test_a_reader_can_neither_adjudicate_nor_see_the_others_answers(hl, server):
    guest = hl.project("page").readers.invite("guest")
    (read,) = json.loads(call(server, "/api/reads", {"count": 1}).content)
    answer = {"receipt": "first", "answers": {read["id"]: 0}}
    assert call(server, "/api/answers", answer).status == 200
    assert call(server, "/api/answers", answer | {"adjudicates": True}, guest).status == 403
    assert call(server, "/api/review?everyone=true", token=guest).status == 403
    assert json.loads(call(server, "/api/review", token=guest).content)["total"] == 0
    assert json.loads(call(server, f"/api/images/{read['id'][:32]}/scores", token=guest).content)["answers"] == {}
    exported = call(server, "/api/exports", {"what": "labels", "format": "folders"}).content
    assert [name.partition("/")[0] for name in zipfile.ZipFile(io.BytesIO(exported)).namelist()] == ["tumour"] * 2


def test_a_token_opens_only_its_own_project(hl, server, new_project):
    tile = hl.project("page").images()[0]
    token = new_project().readers.invite("owner", owner=True)
    paths = f"/api/patches/{tile.tile_id}", f"/api/images/{tile.id}/region?x=0&y=0&w=9&h=9&across=9&down=9"
    assert [call(server, path, token=each).status for each in (None, token) for path in paths] == [200, 200, 404, 404]


def test_other_hosts_and_origins_are_refused(server):
    assert call(server, "/api/session", Origin=server.address).status == 200
    assert call(server, "/api/session", Host="localhost:9").status == 200
    for path in ("/", "/api/session"):
        assert call(server, path, Host="rebound.invalid").status == 421
        for origin in ("http://other.invalid", "null", "http://127.0.0.1:1"):
            assert call(server, path, Origin=origin).status == 403


def test_it_listens_on_loopback_under_a_strict_policy(server):
    (gateway,) = [child for child in psutil.Process(server.process.pid).children() if "gateway" in child.cmdline()]
    assert {each.laddr.ip for each in gateway.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
    assert server.token not in " ".join(gateway.cmdline())
    policy = call(server, "/").getheader("Content-Security-Policy")
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in policy


def test_the_browsers_code_works_once(server):
    (gateway,) = [child for child in psutil.Process(server.process.pid).children() if "gateway" in child.cmdline()]
    code = {"code": gateway.environ()["HISTOLOOP_FIRST_LOGIN"].split()[0]}
    assert json.loads(call(server, "/api/login", code, "").content) == {"token": server.token}
    assert call(server, "/api/login", code, "").status == 401


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("/api/reads", {"count": 0}, "body.count"),
        ("/api/answers", {"receipt": "r", "answers": {"nonsense": 0}}, "not a patch's id"),
        ("/api/answers", {"receipt": "r", "answers": {"nonsense": 3}}, "class that the project does not have"),
        ("/api/answers", {"receipt": "r", "answers": {"nonsense": -1}}, "malformed"),
        ("/api/cells/offers", {"count": 1}, "classifies patches"),
        ("/api/cells/saves", SAVE | {"nuclei": [MARK | {"kind": 3}]}, "class that the project does not have"),
        ("/api/cells/saves", SAVE | {"nuclei": [MARK | {"outline": [[1]]}]}, "malformed"),
        ("/api/invitations", {"name": "owner"}, "your own name"),
        ("/api/classes", {"name": "UNSURE"}, "every project has"),
    ],
)
def test_a_bad_request_is_explained(server, path, body, message):
    response = call(server, path, body)
    assert response.status == 400
    assert message in json.loads(response.content)["error"]


def test_label_says_why_it_cannot_start(server, tmp_path, encoder):
    def failure(*arguments):
        command = [sys.executable, "-m", "histoloop", "label", "--no-browser", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=tmp_path)
        assert result.returncode == 1
        return result.stderr

    assert "no workspace" in failure()
    assert "is in use" in failure(
        "--workspace", server.workspace, "--project", "page", "--port", server.address.rpartition(":")[2]
    )
    assert "nowhere" in failure("nowhere", "--classes", "a,b", "--encoder", encoder)


def test_a_lost_file_is_not_named_to_a_reader(server, new_project, tmp_path):
    (file,) = made.write_tiles(tmp_path, 1, {"carcinoma": (90, 9, 99)})
    with pytest.warns(histoloop.InputWarning):
        (project := new_project()).add([file, tmp_path / "carcinoma.svs"]).wait()
    Path(file).unlink()
    paths, token = (f"/api/patches/{project.images()[0].tile_id}", "/api/jobs"), project.readers.invite("guest")
    replies = [call(server, path, token=token) for path in paths]
    assert [(each.status, b"carcinoma" in each.content) for each in replies] == [(410, False), (200, False)]
