import json
from dataclasses import replace

import pytest
from fhir.resources.R4B.bundle import Bundle

from histoloop.errors import Unavailable
from histoloop_server.hospital import fhir
from histoloop_server.hospital.records import Refused
from tests.hospital.lis import FhirServer
from tests.hospital.test_hl7_mllp import contexts
from tests.hospital.test_hl7_results import FAILED, RESULT, TEXTS, filled

HEADERS = {"Authorization": "Bearer SECRET"}


def resources(result):
    content = fhir.bundle(result)
    Bundle.model_validate_json(content)
    entries = json.loads(content)["entry"]
    for each in entries:
        assert each["request"] == {"method": "PUT", "url": "{resourceType}/{id}".format(**each["resource"])}
    report = entries[0]["resource"]
    parts = report["result"] + [each["link"] for each in report.get("media", [])]
    assert [each["reference"] for each in parts] == [each["fullUrl"] for each in entries[1:]]
    return [each["resource"] for each in entries]


def test_what_a_result_says():
    report, *observations = resources(RESULT)
    assert report["subject"]["identifier"] == {"value": "P1", "system": "urn:oid:1.2.3"}
    assert report["specimen"][0]["identifier"] == {"value": "S1", "assigner": {"display": "LAB"}}
    assert report["basedOn"][0]["identifier"] == {"value": "O1"}
    assert all(each in report["conclusion"] for each in ("research use", "colon (m1)", "unlike"))
    values = {each["code"]["text"]: each.get("valueQuantity") for each in observations}
    assert [values["Share of tumour"][each] for each in ("value", "code")] == [75, "%"]
    assert values["Area of stroma"]["value"] == 0


@pytest.mark.parametrize(
    ("result", "status"), [(RESULT, "preliminary"), (replace(RESULT, is_final=True), "final"), (FAILED, "cancelled")]
)
def test_status(result, status):
    found = resources(result)
    assert {each["status"] for each in found} == {status}
    assert ("No result: No tissue." in found[0]["conclusion"]) == (result is FAILED)


def test_identifiers_come_from_the_result():
    assert fhir.bundle(RESULT) == fhir.bundle(RESULT)
    both = resources(RESULT) + resources(replace(RESULT, id="cd" * 16))
    assert len({each["id"] for each in both}) == len(both)


@TEXTS
def test_any_text_validates(text):
    for result in filled(text):
        assert resources(result)


@pytest.mark.hospital
def test_delivery_over_tls(tmp_path):
    with FhirServer(contexts(tmp_path)[0]) as server:
        with pytest.raises(Unavailable, match="SSLError"):
            fhir.check(server.url, HEADERS)
        fhir.check(server.url + "/", HEADERS, str(tmp_path / "ca.pem"))
        fhir.send(server.url, fhir.bundle(RESULT), HEADERS, str(tmp_path / "ca.pem"))
    assert server.received == [json.loads(fhir.bundle(RESULT))]
    assert server.headers["Authorization"] == "Bearer SECRET"


@pytest.mark.hospital
@pytest.mark.parametrize("answer", [307, 400, 422, 200, 401, 403, 408, 429, 503, None])
def test_failures_hold_no_credentials(answer):
    with FhirServer() as server:
        server.answer, server.body = answer, b"<html>SECRET</html>"
        with pytest.raises(Refused if answer in (307, 400, 422) else Unavailable) as caught:
            fhir.send(server.url.replace("//", "//user:SECRET@"), b"{}", HEADERS)
    assert "SECRET" not in str(caught.value)
    assert len(server.received) == 1
