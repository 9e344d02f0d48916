import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch
import torchvision

from histoloop.cells.metrics import measure
from histoloop.cells.nucleus import Nucleus
from histoloop.errors import InvalidInput, SetupError
from histoloop_server.cells.detectors import TrainedDetector, check, make_trainer
from histoloop_server.cells.detectors.crops import Crops
from histoloop_server.cells.detectors.fusing import fused
from histoloop_server.cells.detectors.glass import is_glass
from histoloop_server.cells.detectors.rcnn import survivors
from histoloop_server.cells.detectors.star import StarDetector
from histoloop_server.cells.detectors.stars import RAYS, reach
from histoloop_server.detector_recipe import DetectorCourse, DetectorRecipe
from histoloop_server.networks.device import seeded, torch_device
from histoloop_server.nuclei import Field, Nuclei
from histoloop_server.options import checked
from tests.cells import drawn
from tests.cells.drawn import CLASSES, QUICK

pytestmark = [pytest.mark.cells, pytest.mark.usefixtures("one_core")]
both = pytest.mark.parametrize("network", ["star", "mask-rcnn"])
SEVERITIES = [0, 1, 2]


def as_field(pixels, nuclei):
    pixels.setflags(write=False)
    centres, classes = [(each.x, each.y) for each in nuclei], [CLASSES.index(each.label) for each in nuclei]
    return Field(pixels, Nuclei.drawn(centres, classes, [each.outline for each in nuclei]))


def as_points(pixels, nuclei, every=1):
    return pixels, [each if row % every else replace(each, outline=()) for row, each in enumerate(nuclei)]


def records(nuclei):
    columns = zip(nuclei.classes, nuclei.centres.tolist(), nuclei.outlines(), strict=True)
    return [Nucleus(CLASSES[kind], x, y, tuple(map(tuple, ring.tolist()))) for kind, (x, y), ring in columns]


def measured(detector, fields):
    found = detector.detect([pixels for pixels, _ in fields], SEVERITIES)
    return measure(CLASSES, [(truth, records(each), 3) for (_, truth), each in zip(fields, found, strict=True)])


def trainer_of(fields, steps, start=None, class_count=3, is_continued=False, **options):
    recipe, device = DetectorRecipe(**QUICK | options), torch_device()
    course = DetectorCourse(steps, 0, class_count, is_continued)
    with seeded(0, device):
        trainer = make_trainer(recipe, course, [as_field(*each) for each in fields], device)
        trainer.restore(start) if start else trainer.begin()
    return trainer


def stored(arrays):
    return safetensors.numpy.load(safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()}))


def trained(*arguments, **options):
    trainer = trainer_of(*arguments, **options)
    trainer.run(0, np.inf)
    return TrainedDetector(trainer.recipe, trainer.course, weights := stored(trainer.result())), weights


@pytest.fixture(scope="module")
def detectors():
    fields = [drawn.field(seed) for seed in range(3)]
    return {
        "star": trained(fields, QUICK["first_steps"])[0],
        # So short a training leaves it unsure.
        "mask-rcnn": trained(fields, 80, network="mask-rcnn", batch_size=2, least_presence=0.1)[0],
    }


@both
def test_outlines_and_classes_are_learnt_and_found_in_pictures_of_any_size(detectors, network):
    fields = [drawn.field(10), drawn.field(11, 173, height=51), drawn.field(12, 25, height=130)]
    assert min(rates.f1 for rates in measured(detectors[network], fields).classes.values()) > 0.9
    pictures = [fields[0][0][:16, :16], fields[0][0][10:, 13:61]]
    for picture, found in zip(pictures, detectors[network].detect(pictures, SEVERITIES), strict=True):
        assert ((found.centres >= 0) & (found.centres < picture.shape[1::-1])).all()
        assert found.probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)


@both
def test_a_dense_picture_is_not_cut_short_nor_counted_twice_at_a_seam(detectors, network):
    pixels, truth = drawn.field(13, 1176, height=1032, fill=1)
    assert len(truth) > 2000
    rates = measured(detectors[network], [as_points(pixels, truth)]).detection
    assert rates.sensitivity > 0.95
    assert rates.false_positives < 10


@both
def test_a_nucleus_does_not_depend_on_what_is_far_from_it(detectors, network):
    pixels = drawn.field(14, 480, height=48)[0]
    other = pixels.copy()
    other[:, 320:] //= 3
    first, second = (
        each.where(each.centres[:, 0] < 96) for each in detectors[network].detect([pixels, other], SEVERITIES)
    )
    assert len(first)
    assert first.vertices == pytest.approx(second.vertices, abs=1e-3)


@both
def test_threads_share_a_detector(detectors, network):
    pictures = [drawn.field(seed, 48 + 24 * seed)[0] for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda each: detectors[network].detect([each], SEVERITIES)[0], pictures))
    for found, alone in zip(together, detectors[network].detect(pictures, SEVERITIES), strict=True):
        assert found.vertices == pytest.approx(alone.vertices, abs=1e-3)


def test_unfamiliar_nuclei_are_expected_to_need_more_corrections(detectors):
    pixels, truth = drawn.field(15)
    grey = np.repeat(pixels.mean(axis=2, keepdims=True), 3, axis=2).astype(np.uint8)
    (_, familiar), (_, unfamiliar) = detectors["star"].survey([pixels, grey], SEVERITIES)
    assert 0 < familiar < 0.15 * len(truth)
    assert unfamiliar > 2 * familiar


def test_glass_is_passed_over_but_one_faint_nucleus_on_it_is_not(detectors, monkeypatch):
    rng = np.random.default_rng(0)
    glass = (np.linspace(215, 240, 1024)[:, None] + rng.normal(0, 3, (1024, 1024, 3))).astype(np.uint8)
    monkeypatch.delattr(StarDetector, "candidates")
    [(found, doubt)] = detectors["star"].survey([glass], SEVERITIES)
    assert (len(found), found.probabilities.shape, doubt) == (0, (0, 3), 0)
    for x, y in (400, 400), (402, 610), (1020, 3):
        spotted = glass.copy()
        spotted[np.hypot(*np.ogrid[-y : 1024 - y, -x : 1024 - x]) < 3.5] -= 18
        assert not is_glass(spotted)


def test_points_give_points_until_a_later_round_brings_outlines_and_a_class():
    fields = [as_points(*drawn.field(seed, shares=(1, 1))) for seed in range(3)]
    detector, weights = trained(fields, 40, class_count=2)
    assert measured(detector, [drawn.field(10, shares=(1, 1))]).detection.f1 > 0.9
    assert not detector.detect([fields[0][0]], [0, 0])[0].sizes.any()

    fields += [as_points(*drawn.field(seed), every=2) for seed in (3, 4, 5)]
    detector, _ = trained(fields, QUICK["steps"], weights, is_continued=True)
    assert (detector.detect([fields[0][0]], SEVERITIES)[0].sizes == RAYS).all()
    assert measured(detector, [drawn.field(11), drawn.field(12)]).classes["abnormal"].f1 > 0.8


@both
def test_a_pause_changes_nothing(network):
    fields, options = [drawn.field(0), as_points(*drawn.field(1))], {"network": network, "batch_size": 2}
    whole, first = trainer_of(fields, 3, **options), trainer_of(fields, 3, **options)
    whole.run(0, np.inf)
    assert first.run(0, 0) == 1
    rest = trainer_of(fields, 3, stored(first.checkpoint()), **options)
    rest.run(1, np.inf)
    if whole.device.type == "cpu":
        np.testing.assert_equal(rest.result(), whole.result())


@both
@pytest.mark.parametrize(
    "outlines",
    [[], [()], [((2, 2), (18, 16), (18, 2), (2, 16))], [((9, 9), (9, 9), (9, 9)), ((-90, -90), (99, -90), (9, 99))]],
    ids=["empty", "point", "crossed", "speck and giant"],
)
def test_odd_fields_smaller_than_a_crop_train(network, outlines):
    field = drawn.field(0, 24)[0][:20], [Nucleus("normal", 10, 9, outline) for outline in outlines]
    detector, _ = trained([field], 2, class_count=1, network=network, batch_size=1)
    [found] = detector.detect([field[0]], [0])
    assert np.isfinite(found.vertices).all()
    assert any(outlines) or not found.sizes.any()


def test_a_ray_ends_at_the_last_crossing():
    square = np.float32([(-2, -2), (2, -2), (2, 2), (-2, 2)])
    radii = reach(np.float32([(1, 0), (0, 0)]), np.concatenate([square, square, 2 * square]), np.array([4, 8]))
    assert radii[0, :: RAYS // 4] == pytest.approx([1, 2, 3, 2])
    assert radii[1, 0] == pytest.approx(4)


def test_crops_keep_nuclei_on_their_pixels_and_show_a_rare_class_more():
    field, rng = as_field(*drawn.field(0, 720, shares=(200, 0, 1))), np.random.default_rng(0)
    shown = []
    for oversampling in 0, 0.5:
        crops = Crops([field], DetectorRecipe(crop_px=64, oversampling=oversampling), 3)
        batch = [crops.draw(rng) for _ in range(100)]
        shown.append(sum(2 in crop.classes for crop in batch))
        middles = np.concatenate([crop.pixels[tuple(crop.centres.astype(int).T[::-1])] for crop in batch])
        assert (middles.min(axis=1) < 150).mean() > 0.99
    assert shown[1] > shown[0] + 15


def test_rare_classes_weigh_as_in_the_paper():
    field = as_field(*drawn.field(0, 720, shares=(100, 1, 1)))
    assert Crops([field], DetectorRecipe(crop_px=64, oversampling=0), 4).class_weights().tolist() == [1, 20, 20, 1]
    recipe = DetectorRecipe(crop_px=64, oversampling=0, most_class_weight=1000)
    alone, oversampled = (
        Crops([field], each, 3).class_weights()[2] for each in (recipe, replace(recipe, oversampling=1))
    )
    assert 1 < oversampled < alone / 3


@both
def test_class_weights_reach_the_loss(network):
    trainer = trainer_of([drawn.field(0, shares=(0, 1))], 1, network=network)
    crops, losses = [trainer.crops.draw(np.random.default_rng(0))] * 2, []
    for weights in [1, 1, 1], [20, 1, 20], [1, 20, 1]:
        with seeded(0, trainer.device), torch.no_grad():
            tensor = torch.tensor(weights, dtype=torch.float32, device=trainer.device)
            losses.append(trainer.network.loss(crops, tensor, np.random.default_rng(0)).item())
    assert losses[0] == pytest.approx(losses[1])
    assert losses[2] > losses[0] + 0.1


def test_of_two_boxes_on_one_nucleus_the_more_severe_names_it():
    boxes = torch.tensor([[0.0, 0, 20, 20], [1, 0, 20, 20], [50, 0, 70, 20], [50, 0, 70, 20], [56, 0, 76, 20]])
    presence = torch.tensor([0.99, 0.7, 0.9, 0.1, 0.8])
    kept, voices = survivors(boxes, presence, torch.tensor([0, 2, 0, 2, 2]), 0.5)
    assert (kept.tolist(), voices.tolist()) == ([0, 2], [1, 2])
    assert survivors(boxes, presence, torch.zeros(5), 0.5)[1].tolist() == [0, 2]


def test_fusing_removes_the_normalisations_and_keeps_the_maps():
    trainer = trainer_of([drawn.field(0)], 2)
    trainer.run(0, np.inf)
    before, pictures = trainer.network.eval(), torch.rand(1, 3, 32, 48, device=trainer.device)
    after = fused(before)
    assert not any(isinstance(each, torch.nn.BatchNorm2d) for each in after.modules())
    assert torch.allclose(after.network(pictures).centre, before.network(pictures).centre, atol=1e-2)


def test_a_trainer_of_many_large_fields_is_made_at_once():
    fields, recipe = [as_field(*drawn.field(0, 1024))] * 450, DetectorRecipe(**QUICK)
    start = time.thread_time()
    make_trainer(recipe, DetectorCourse(1, 0, 3, False), fields, torch.device("cpu"))
    assert time.thread_time() - start < 1


def test_mask_rcnn_starts_from_the_coco_weights_in_torchvisions_cache_and_trains_its_heads_first(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    url = torchvision.models.detection.MaskRCNN_ResNet50_FPN_Weights.COCO_V1.url
    path = tmp_path / "hub" / "checkpoints" / url.rpartition("/")[2]
    path.parent.mkdir(parents=True)
    path.write_bytes(b"half a download")
    with pytest.raises(SetupError, match="leave the detector's option coco out"):
        check(DetectorRecipe("mask-rcnn", coco=True))

    published = torchvision.models.detection.maskrcnn_resnet50_fpn(weights_backbone=None).state_dict()
    # The real file has frozen normalisations, which count no batches.
    torch.save({name: value for name, value in published.items() if "num_batches" not in name}, path)
    trainer = trainer_of([drawn.field(0)], 100, network="mask-rcnn", coco=True, batch_size=1)
    model = trainer.network.model
    head, stem = model.roi_heads.box_head.fc7.weight, model.backbone.body.stages.conv1.weight
    assert head.cpu().equal(published["roi_heads.box_head.fc7.weight"])
    trainer.run(0, 0)
    assert not head.cpu().equal(published["roi_heads.box_head.fc7.weight"])
    assert stem.cpu().equal(published["backbone.body.conv1.weight"])
    trainer.run(50, 0)
    assert not stem.cpu().equal(published["backbone.body.conv1.weight"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "resnet19"}, "There is no backbone 'resnet19'"),
        ({"backbone": "resnet18.nothing"}, "There is no backbone"),
        ({"backbone": "hf-hub:timm/resnet18.a1_in1k"}, "There is no backbone"),
        ({"backbone": "vit_tiny_patch16_224"}, "no features at a stride of 4"),
        ({"backbone": "mobilenetv3_small_050"}, "over the whole picture"),
        ({"coco": True}, "network='mask-rcnn'"),
        ({"network": "mask-rcnn", "coco": True, "backbone": "resnet18"}, "for resnet50"),
        ({"crop_px": 100}, "a multiple of 32"),
    ],
)
def test_unusable_options_are_refused(options, message):
    with pytest.raises(InvalidInput, match=message):
        check(checked(DetectorRecipe, "The detector", {"pretrained": False, **options}))


def test_a_backbone_without_the_finest_stride_serves():
    check(DetectorRecipe(backbone="convnext_atto", pretrained=False))
    detector, _ = trained([drawn.field(0)], 1, backbone="convnext_atto")
    assert len(detector.detect([drawn.field(0, 50)[0]], SEVERITIES)) == 1


def test_only_options_that_were_left_out_take_the_networks_own():
    recipe = DetectorRecipe("mask-rcnn", steps=7).resolved()
    assert (recipe.steps_for(True), recipe.resolved()) == (7, recipe)
    assert recipe.steps_for(False) == recipe.first_steps > 7
