"""One program, run on a folder and on the cluster."""

import shutil

import pytest

import histoloop
from histoloop.transport.uploading import BLOCK_BYTES, upload
from histoloop.v1 import models_pb2 as pb
from tests import made, made_formats
from tests.cluster.programs import eventually
from tests.hospital.lis import FhirServer, Lis
from tests.hospital.pacs import Orthanc
from tests.hospital.rig import Rig

pytestmark = pytest.mark.cluster


def a_study(hl, encoder, cohort, folder):
    project = hl.create_project("study", made.CLASSES, encoder=encoder, patch_size=32)
    yield project.encoder, project.add(cohort[0], manifest=cohort[1]).wait()
    yield project.study.hold_out(0.3, 0.2)
    for _ in range(4):
        batch = project.next_batch(10)
        yield [(patch.id, patch.source, patch.scores) for patch in batch]
        project.label(made.cohort_answers(project, batch))
    project.undo(batch[0])
    yield batch[1].image().tobytes(), [patch.id for patch in (*project.similar(batch[1]), *project.outliers())]
    project.label(made.cohort_answers(project, project.next_reads(40, queue="test")))
    yield (model := project.freeze("v1")).id, model.evaluate().estimates
    yield (job := model.predict()).wait(), job.slides(), job.cases()
    yield project.labels(), project.images(), project.status(), project.patches()
    yield model.export_onnx(folder / "v1.onnx").read_bytes()
    yield hl.import_model(model.save(folder / "v1.histoloop"), project="moved").predict(cohort[0] / "P000-0.svs").wait()


def odd_files(hl, encoder, folder, tiles):
    project = hl.create_project("odd", made.CLASSES, encoder=encoder, patch_size=32, strategy="focal")
    with pytest.warns(histoloop.InputWarning, match="2 of"):
        added = project.add([tiles[0], folder, folder / "absent.svs"]).wait()
    yield added.images, added.patches, [(each.source, each.message) for each in (*added.duplicates, *added.failures)]
    yield project.images()
    project.label({patch.id: tiles[1].get(patch.source, "stroma") for patch in project.next_batch(30)})
    yield [patch.id for patch in project.next_batch(10)], hl.embed(tiles[0], encoder=encoder).wait()
    project.retire(folder)
    yield project.status()


def training(hl, encoder, tiles):
    settings = {
        "learner_options": {"network": "cnn", "input_px": 32, "epochs": 4},
        "autoencoder_options": {"epochs": 1, "input_px": 32},
    }
    project = hl.create_project("net", made.CLASSES, encoder=encoder, strategy="bald", learner="end-to-end", **settings)
    project.add(tiles[0]).wait()
    for _ in range(2):
        batch = project.next_batch(12)
        project.label({patch.id: tiles[1][patch.source] for patch in batch})
        yield [(patch.id, patch.scores) for patch in batch]
    yield project.predict().wait().drop_columns("model_id"), project.reconstruct(batch[:2], network="autoencoder")


def test_a_study_gives_the_same_picks_predictions_and_model(hl, remote, encoder, cohort, tmp_path):
    for here, there in zip(*(a_study(each, encoder, cohort, tmp_path) for each in (hl, remote)), strict=True):
        assert here == there


def test_tiles_series_and_bad_files_have_the_same_outcomes(hl, remote, encoder, tiles, tmp_path):
    for number in (1, 2):
        for side in (640, 320):
            pixels = made_formats.reduced(made.striped_slide(seed=number), 640 // side)
            made_formats.write_dicom(tmp_path / f"{number}-{side}", pixels, mpp=320 / side, series=f"1.2.{number}")
    made.write_slide(tmp_path / "a.svs", made.striped_slide(seed=3))
    shutil.copy(next(iter(tiles[1])), tmp_path / "a_label.png")
    (tmp_path / "empty.svs").touch()
    for here, there in zip(*(odd_files(each, encoder, tmp_path, tiles) for each in (hl, remote)), strict=True):
        assert here == there


def test_networks_train_to_the_same_weights(hl, remote, encoder, tiles):
    for here, there in zip(*(training(each, encoder, tiles) for each in (hl, remote)), strict=True):
        assert here == there


def test_slides_in_a_bucket_or_on_a_share_are_read_where_they_are(cluster, remote_project, new_project, tmp_path):
    slide = made.write_slide(cluster.folder / "share" / "a b.svs", made.striped_slide())
    made_formats.write_dicom_series(tmp_path, made.striped_slide(seed=1))
    cluster.s3.make_bucket("slides")
    for file in (slide, *tmp_path.iterdir()):
        cluster.s3.fput_object("slides", f"open/batch/{'' if file == slide else 'series/'}{file.name}", str(file))
    cluster.s3.fput_object("slides", "opened/a.svs", str(slide))
    (cluster.folder / "share" / "link.svs").symlink_to(
        made.write_slide(tmp_path / "private.svs", made.striped_slide(seed=2))
    )
    local, project, before = new_project(), remote_project(), cluster.objects()
    expected = local.embed([slide, tmp_path / "1"]).wait()

    assert project.add("s3://slides/open/batch").wait().images == 2
    found = project.embed().wait().select(["id", "embedding"]).to_pylist()
    assert len(found) == 288
    assert all(row in expected.select(["id", "embedding"]).to_pylist() for row in found[::40])
    with pytest.warns(histoloop.InputWarning, match=r"link\.svs: It is a link to outside"):
        assert remote_project().add(f"file://{slide.parent}").wait().patches == 144
    assert not [key for key in set(cluster.objects()) - set(before) if "uploads" in key and key.startswith("projects")]

    for uri in (
        "s3://slides/opened",
        "s3://slides/open/../opened",
        f"file://{tmp_path}",
        f"file://{slide.parent}/..",
        "s3://slides/other project",
    ):
        with pytest.raises(histoloop.Forbidden, match="not under a root"):
            project.add(uri)
    for uri, cause in (("s3://histoloop/images", "own objects"), ("s3://slides/open/absent.svs", "no such object")):
        with pytest.raises(histoloop.JobFailed, match=cause):
            project.add(uri).wait()


def test_an_interrupted_upload_goes_on_and_a_damaged_one_is_refused(cluster, remote, remote_project, tmp_path):
    (file := tmp_path / "large").write_bytes(bytes(range(256)) * (BLOCK_BYTES // 100))
    project, steps = remote_project().name, []

    def interrupt(count):
        if count:
            raise InterruptedError(0, "unplugged")

    with pytest.raises(histoloop.InvalidInput, match="unplugged"):
        upload(remote._connection, project, file, interrupt)
    sha256 = upload(remote._connection, project, file, steps.append)
    assert steps == [BLOCK_BYTES, BLOCK_BYTES, file.stat().st_size - 2 * BLOCK_BYTES]
    (key,) = [key for key in cluster.objects() if sha256 in key]
    assert cluster.s3.get_object("histoloop", key).read() == file.read_bytes()

    other = pb.UploadRequest(project=remote_project().name, sha256=sha256, size_bytes=5)
    assert remote._connection.call(lambda api: api.Upload, other).received_bytes == 0
    other.content = b"other"
    with pytest.raises(histoloop.InvalidInput, match="does not match"):
        remote._connection.call(lambda api: api.Upload, other)


def test_both_replicas_embed_and_the_work_is_measured_logged_and_traced(
    cluster, provider, remote, remote_project, tmp_path
):
    def embedded():
        return [
            cluster.metric(name, 'histoloop_events_total{event="patches embedded"}')
            for name in ("features0", "features1")
        ]

    before, project = embedded(), remote_project()
    (job := project.add(made.write_slide(tmp_path / "a.svs", made.striped_slide(2368, seed=7)))).wait()
    shares = [now - earlier for now, earlier in zip(embedded(), before, strict=True)]
    assert sum(shares) == 4356
    assert min(shares) >= 1024
    assert {worker.service: worker.replicas for worker in remote.workers()}["features"] == 2
    for name, stage in (
        ("orchestrator", "features EmbedShard"),
        ("orchestrator", "database write"),
        ("features0", "encode"),
    ):
        assert cluster.metric(name, f'histoloop_stage_seconds_sum{{stage="{stage}"}}') > 0
    assert (
        f'"request_id": "{job.id}", "event": "call", "method": "EmbedShard"'
        in cluster.processes["features1"].log.read_text()
    )
    eventually(
        lambda: all(any(word in body for body in provider.traces) for word in (b"histoloop-features", b"job embed"))
    )


@pytest.mark.hospital
def test_a_hospital_route_runs_on_the_cluster_with_one_projects_token(
    cluster, remote_project, cohort, tmp_path, monkeypatch
):
    (project := remote_project()).add(cohort[0], manifest=cohort[1]).wait()
    project.label(made.cohort_answers(project, project.next_batch(30)))
    project.freeze("v1")
    pacs, before = Orthanc(tmp_path / "pacs").start(), {key for key in cluster.objects() if "/uploads/" in key}
    monkeypatch.setenv("PACS_PASSWORD", pacs.password)
    try:
        with (
            cluster.connect(project.access.create_token("hospital", "admin")) as hl,
            Lis() as lis,
            FhirServer() as fhir,
        ):
            rig = Rig(hl, None, hl.project(project.name), tmp_path, pacs, lis, fhir).start()
            pacs.store(rig.scan("S1"))
            assert rig.order("S1") == "AA"
            rig.settle(S1="reported")
            rig.listener.stop()
            assert (rig.statuses(), len(pacs.datasets("SEG"))) == (["P"], 1)
    finally:
        pacs.stop()
    assert {key for key in cluster.objects() if "/uploads/" in key} == before
