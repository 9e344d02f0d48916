import time

import highdicom as hd
import numpy as np
import pytest
from pydicom import dcmread

import histoloop
from histoloop.dicomweb.pacs import Series
from histoloop_server.hospital import site
from histoloop_server.hospital.dicom import sending
from tests import made
from tests.cluster.programs import eventually, free_port
from tests.cluster.test_erasure import holding
from tests.hospital.lis import FhirServer, Lis, segments, validate_strictly
from tests.hospital.rig import Rig

pytestmark = pytest.mark.hospital

# The service, which is killed just before or just after its first write to the ledger.
DYING = """
import os, sys, threading
from histoloop.ledger import Ledger
from histoloop_server.hospital.__main__ import main

write, first = Ledger.write, threading.Lock()
def dying(*arguments):
    first.acquire()
    if sys.argv[1] == "after":
        write(*arguments)
    os.kill(os.getpid(), 9)
Ledger.write = dying
main("run", *sys.argv[2:], "")
"""


@pytest.fixture
def rig(hl, workspace, new_study, orthanc, tmp_path, monkeypatch):
    (project := new_study()).freeze("v1")
    monkeypatch.setenv("PACS_PASSWORD", orthanc.password)
    with Lis() as lis, FhirServer() as fhir:
        yield (own := Rig(hl, workspace, project, tmp_path, orthanc, lis, fhir))
        if own.listener:
            own.listener.stop()


def test_an_order_and_then_its_slide_give_a_result_that_lies_on_the_right_pixels(rig):
    assert [rig.start().order("S1"), rig.order("S1")] == ["AA", "AA"]
    rig.until(lambda: "No scan" in rig.orders()["S1"].note)
    rig.pacs.store(files := rig.scan("S1"))
    rig.settle(S1="reported")

    assert (rig.statuses(), len(rig.fhir.received), len(rig.project.ledger.find("message"))) == (["P"], 1, 1)
    validate_strictly(rig.lis.received[0])
    assert rig.project.model("v1").id in rig.lis.received[0]
    (seg,), (report,), slide = rig.pacs.datasets("SEG"), rig.pacs.datasets("SR"), dcmread(files[0])
    assert (seg.FrameOfReferenceUID, report.StudyInstanceUID) == (slide.FrameOfReferenceUID, slide.StudyInstanceUID)
    masks = hd.seg.Segmentation.from_dataset(seg).get_total_pixel_matrix()
    names, scale = [each.SegmentLabel for each in seg.SegmentSequence], 640 // masks.shape[1]
    for x in (192, 320, 448):
        assert masks[128 // scale : 512 // scale, x // scale, names.index(made.stripe_of(x))].mean() > 0.9
    assert not np.any(masks[: 96 // scale])

    rig.until(lambda: all(job.kind != "predict" for job in rig.hl.jobs(rig.project.name)))
    assert not list(rig.workspace.glob("objects/projects/*/uploads/*"))


def test_a_case_of_twelve_slides_that_came_before_its_order_gives_each_its_own_result(rig):
    scans = {f"S{number}": rig.scan(f"S{number}", number) for number in range(13)}
    rig.pacs.store(file for files in scans.values() for file in files)
    rig.pacs.store(rig.scan("S1", issuer="ELSEWHERE", scanned="20260202120000"))
    del scans["S0"]
    assert rig.start().order(list(scans), kind="OML^O33") == "AA"
    rig.settle(**dict.fromkeys(scans, "reported"))
    assert (rig.statuses(), len(rig.pacs.datasets("SEG"))) == (["P"] * 12, 12)
    for text in rig.lis.received:
        assert dcmread(scans[segments(text, "SPM")[0][2].split("&")[0]][0]).SeriesInstanceUID in text


def test_only_the_newest_scan_is_read_and_a_rescan_is_read_again(rig):
    scans = [rig.scan("S1", day, scanned=f"2026010{day}120000") for day in (1, 2, 3)]
    rig.pacs.store(scans[1] + scans[0])
    rig.start().order("S1")
    rig.settle(S1="reported")
    rig.pacs.store(scans[2])
    rig.until(lambda: len(rig.lis.received) == 2)
    assert all(
        dcmread(files[0]).SeriesInstanceUID in text for files, text in zip(scans[1:], rig.lis.received, strict=True)
    )


def test_a_cancellation_stops_an_order_at_any_stage(rig):
    rig.start().lis.stop()
    for number in "123":
        rig.order(f"S{number}", number=number)
    rig.pacs.store(rig.scan("S1"))
    rig.until(lambda: rig.states()["S1"] == "reported")
    rig.pacs.store(rig.scan("S2", 2))
    rig.until(lambda: rig.project.ledger.find("job", ["started"], rig.orders()["S2"].key) or rig.orders()["S2"].done)
    assert rig.order([], number="1", action="CA", patient="P2") != "AA"
    assert rig.order([], number="4", action="CA") != "AA"
    assert [rig.order([], number=number, action="CA") for number in "123"] == ["AA"] * 3
    rig.pacs.store(rig.scan("S3", 3))
    rig.lis.start()
    rig.order("S4", number="4")
    rig.pacs.store(rig.scan("S4", 4))
    rig.settle(S1="cancelled", S2="cancelled", S3="cancelled", S4="reported")
    assert [segments(text, "OBR")[0][2] for text in rig.lis.received] == ["4"]


def test_what_does_not_fit_is_quarantined_until_it_is_retried(rig, capsys):
    wrong = {
        "S1": ({"patient": "P2"}, "patient"),
        "S2": ({"PatientBirthDate": "19800101"}, "date of birth"),
        "S3": ({"stains": ["hematoxylin stain", "Ki-67"]}, "Ki-67"),
        "S4": ({"stains": []}, "states the stain"),
        "S5": ({"accession": "A2"}, "accession"),
    }
    for slide, (details, _) in wrong.items():
        rig.pacs.store(rig.scan(slide, **details))
    rig.start().order(list(wrong))
    rig.order("S6", number="O2", test="PAS")
    rig.settle(**(held := dict.fromkeys([*wrong, "S6"], "quarantined")))
    notes = {row["slide"]: row["note"] for row in rig.command(capsys, "list")[1]}
    assert all(cause in notes[slide] for slide, (_, cause) in wrong.items())
    assert ("No route" in notes["S6"], rig.lis.received, rig.pacs.datasets("SEG")) == (True, [], [])

    rig.pacs.store(rig.scan("S1", scanned="20260102120000"))
    assert rig.command(capsys, "retry") == (0, {"retried": 6})
    rig.settle(**held | {"S1": "reported"})


def test_a_slide_that_never_comes_or_cannot_be_read_gives_no_result_in_so_many_words(rig):
    rig.configure("wait_hours = 0.001")
    rig.pacs.store(rig.scan("S2", mpp=50) + rig.scan("S3", patient="P2"))
    rig.start().order(["S1", "S2", "S3"])
    rig.until(lambda: len(rig.lis.received) == 3)
    assert (rig.statuses(), rig.states()) == (["X"] * 3, {"S1": "no result", "S2": "no result", "S3": "quarantined"})
    assert not any("P2" in text for text in rig.lis.received)
    rig.pacs.store(rig.scan("S1"))
    rig.settle(S1="reported", S2="no result", S3="quarantined")
    assert rig.statuses() == ["X", "X", "X", "P"]


def test_the_service_takes_a_pyramid_by_c_store_and_waits_until_it_is_whole(rig, capsys):
    port = free_port()
    receiver = f'[receiver]\nport = {port}\nspool = "spool"\nallowed = {{ SCANNER = "127.0.0.1" }}\n'
    rig.configure(tables=f'{receiver}[store]\nhost = "127.0.0.1"\nport = {rig.pacs.dicom_port}\nae_title = "PACS"')
    base, small = rig.scan("S1")
    service = rig.spawn()
    try:
        sending.store("127.0.0.1", port, "HISTOLOOP", "SCANNER", small.read_bytes())
        assert [(row["state"], row["slide"]) for row in rig.command(capsys, "list")[1]] == [("unmatched", "S1")]
        rig.order("S1")
        eventually(lambda: "largest level" in rig.orders()["S1"].note)
        time.sleep(1)
        assert rig.states() == {"S1": "waiting"}
        sending.store("127.0.0.1", port, "HISTOLOOP", "SCANNER", base.read_bytes())
        eventually(lambda: rig.states() == {"S1": "reported"} and not rig.pending())
    finally:
        service.terminate()
    assert (service.wait(), rig.statuses(), len(rig.pacs.datasets("SEG"))) == (0, ["P"], 1)
    assert not any(word in (rig.folder / "log").read_text() for word in ("S1", "P1", "TEST", "step failed"))
    assert rig.command(capsys, "check")[0] == 0
    rig.lis.stop()
    code, outcomes = rig.command(capsys, "check")
    assert (code, [name for name, text in outcomes.items() if text != "ok"]) == (1, ["results to lis"])


def test_with_the_pacs_or_the_lis_away_at_each_step_the_result_is_delivered_in_the_end(rig, capsys):
    def step_without_pacs():
        rig.pacs.stop()
        time.sleep(0.05)
        rig.until(lambda: "cannot be reached" in rig.orders()["S1"].note)
        rig.pacs.start()

    rig.pacs.store(rig.scan("S1"))
    rig.start().order("S1")
    step_without_pacs()
    eventually(lambda: rig.router.step())
    step_without_pacs()
    eventually(lambda: [rig.router.step()] and rig.project.ledger.find("job"))
    if rig.states() == {"S1": "reading"}:
        step_without_pacs()
    eventually(lambda: [rig.router.step()] and rig.pending())
    for server in (rig.pacs, rig.lis, rig.fhir):
        server.stop()
    rig.until(lambda: len([entry for entry in rig.pending() if entry.body["note"]]) == 3)
    for server in (rig.pacs, rig.lis, rig.fhir):
        server.start()
    rig.lis.answer, rig.fhir.answer = None, 422
    rig.until(lambda: len(rig.lis.received) == 2)
    rig.lis.answer, rig.fhir.answer = "AA", 200
    rig.settle(S1="reported")
    assert [(row["kind"], row["state"]) for row in rig.command(capsys, "list")[1]] == [("to fhir", "refused")]
    assert rig.command(capsys, "retry", "S1") == (0, {"retried": 1})
    rig.settle(S1="reported")
    assert (len(rig.lis.received), len(set(rig.lis.received)), len(rig.pacs.datasets("SEG"))) == (3, 1, 1)
    assert rig.fhir.received == [rig.fhir.received[0]] * 2


def test_killed_before_and_after_every_write_it_delivers_one_result_under_the_same_identifiers(rig):
    rig.pacs.store(rig.scan("S1"))
    kills = 0
    while rig.states() != {"S1": "reported"} or rig.pending() or rig.project.ledger.find("job", ["started"]):
        service = rig.spawn("-c", DYING, ("before", "after")[kills % 2], rig.file, rig.workspace)
        if kills < 2:
            assert rig.order("S1") == ""
        kills += 1
        assert (service.wait(60), kills < 40) == (-9, True)
    assert kills >= 20
    assert (rig.start().order("S1"), rig.states()) == ("AA", {"S1": "reported"})
    assert (len(rig.lis.received) > 1, len(set(rig.lis.received))) == (True, 1)
    assert all(bundle == rig.fhir.received[0] for bundle in rig.fhir.received)
    assert [len(rig.pacs.datasets(modality)) for modality in ("SEG", "SR")] == [1, 1]


def test_an_erasure_reaches_orders_results_and_slides_that_are_being_read(rig):
    patient = "OKAPI5512"
    rig.start().lis.stop()
    rig.pacs.store(rig.scan("S1", 51, patient=patient) + (second := rig.scan("S2", 52, patient=patient)))
    rig.order("S1", patient=patient)
    rig.until(lambda: rig.states() == {"S1": "reported"})
    rig.order("S2", patient=patient, number="O2")
    eventually(lambda: [rig.router.step()] and rig.states()["S2"] == "reading")
    # As a service that was killed before it could record its job leaves it.
    header = dcmread(second[0])
    series = rig.site.pacs.dicomweb().series(header.StudyInstanceUID, header.SeriesInstanceUID)
    job = rig.project.model("v1").predict(series)
    eventually(lambda: job.status().state != "running")
    assert holding([rig.workspace], [patient.encode()])
    rig.order("S3", patient=patient.lower(), number="O3")
    erased = rig.hl.erase(patient, dry_run=False)
    assert (erased.images, erased.orders) == (1, 2)
    assert (holding([rig.workspace], [patient.encode()]), rig.states()) == ([], {"S3": "waiting"})


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[orders]", "[orders]\nprot = 1", "orders.prot: Extra inputs"),
        ("[orders]", '[orders]\nhost = "0.0.0.0"', "list the LIS's addresses"),
        ("[lis]", '[orders.fields]\nslide = "SPM"\n[lis]', "SPM"),
        ("[lis]", '[orders.fields]\nslid = "SPM-2"\n[lis]', "slid"),
        ("[pacs]", '[pacs]\ntoken_env = "NO_SUCH_TOKEN"', "pacs.token_env: the environment has no"),
        ("[[routes]]", '[[routes]]\nmodel = "a"\n[[routes]]', "two routes"),
        ("= 1", "= one", "line"),
    ],
)
def test_a_fault_in_a_site_file_is_named(tmp_path, old, new, cause):
    text = 'project = "p"\n[[routes]]\nmodel = "m"\n[orders]\nport = 1\n[lis]\nhost = "h"\nport = 2\n[pacs]\nurl = "https://h"'
    (file := tmp_path / "site.toml").write_text(text, "utf-8-sig")
    assert site.read(file).route_of("any").model == "m"
    file.write_text(text.replace(old, new))
    with pytest.raises(histoloop.InvalidInput, match=f"site.toml cannot be used.*{cause}"):
        site.read(file)


def test_routine_messages_neither_double_nor_revive_nor_widen_an_order(rig):
    rig.pacs.store(rig.scan("S1") + rig.scan("S2", 2) + rig.scan("S3", 3))
    rig.start().order("S1")
    rig.order("S2", action="XO")
    rig.settle(S1="quarantined", S2="reported")
    rig.order("S2", action="SC", name="TEST^OTHER", birth_date="")
    assert rig.order("S2", action="CA", test="PAS") != "AA"
    assert [rig.order("S3", number="O3", action=action) for action in ("NW", "CA", "SC")] == ["AA"] * 3
    rig.settle(S1="quarantined", S2="reported", S3="cancelled")
    assert rig.statuses() == ["P"]


def test_a_scan_that_the_pacs_has_corrected_goes_to_its_new_slide(rig):
    rig.pacs.store(files := rig.scan("S1"))
    rig.start().order("S2", number="O2")
    rig.until(lambda: rig.orders()["S2"].note)
    rig.pacs.empty()
    header = dcmread(files[0])
    for file in files:
        (level := dcmread(file)).ContainerIdentifier = "S2"
        level.save_as(file)
    rig.pacs.store(files)
    rig.order("S1")
    rig.settle(S1="waiting", S2="reported")
    assert [header.SeriesInstanceUID in text for text in rig.lis.received] == [True]


def test_slides_that_cannot_be_fetched_hold_up_no_other_and_end_in_no_result(rig, monkeypatch):
    def save(series, folder, real=Series.save):
        if series.patient == "P2":
            raise histoloop.Unavailable("http://pacs answered 500.")
        return real(series, folder)

    monkeypatch.setattr(Series, "save", save)
    rig.configure("wait_hours = 0.001")
    broken = [f"B{number}" for number in range(5)]
    rig.pacs.store(file for slide in broken for file in rig.scan(slide, patient="P2", accession="A2"))
    rig.pacs.store(rig.scan("S1", 1) + rig.scan("odd", Columns=None))
    rig.start().order(broken, patient="P2", accession="A2")
    rig.until(lambda: all("500" in work.note for work in rig.orders().values()))
    rig.order("S1", number="O2")
    rig.until(lambda: len(rig.lis.received) == 6)
    assert (sorted(rig.statuses()), rig.states()["S1"]) == (["P", *"XXXXX"], "reported")
    assert not any("http" in text for text in rig.lis.received)


def test_a_slide_is_looked_for_before_its_time_runs_out_and_an_overtaken_result_is_not_retried(rig, capsys):
    rig.configure("wait_hours = 1e-9")
    rig.pacs.store(rig.scan("S1"))
    rig.start().order("S1")
    rig.settle(S1="reported")
    rig.lis.answer = "AE"
    rig.order("S2", number="O2")
    rig.settle(S1="reported", S2="no result")
    rig.lis.answer = "AA"
    rig.pacs.store(rig.scan("S2", 2))
    rig.settle(S1="reported", S2="reported")
    assert rig.command(capsys, "retry") == (0, {"retried": 0})
    assert (rig.statuses(), rig.pending()) == (["P", "X", "P"], [])
