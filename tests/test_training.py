"""Every trainer under one contract, and what each learns."""

import numpy as np
import pytest
import torch

import histoloop
from histoloop_server.generative.autoencoder import Autoencoder, AutoencoderTrainer
from histoloop_server.generative.gan_training import GanTrainer
from histoloop_server.generative.making import TrainedAutoencoder, TrainedGan
from histoloop_server.inference.end_to_end import ClassifierTrainer, TrainedClassifier
from histoloop_server.networks.device import seeded, torch_device
from histoloop_server.networks.dropout import DropoutHead
from histoloop_server.networks.training import Examples
from histoloop_server.points import Points
from histoloop_server.recipes import AutoencoderRecipe, ClassifierRecipe, Course, GanRecipe
from tests import made

pytestmark = pytest.mark.usefixtures("one_core")
CLASSES = [0, 2, 5]
GAN = GanRecipe(input_px=32, crop_px=16, width=8)
TRAINERS = {
    "bayesian": (ClassifierTrainer, ClassifierRecipe("small", "bayesian", input_px=32, batch_size=8)),
    "dropout": (ClassifierTrainer, ClassifierRecipe("cnn", input_px=32, batch_size=8)),
    "gan": (GanTrainer, GAN),
    "autoencoder": (AutoencoderTrainer, AutoencoderRecipe(input_px=32, epochs=3, batch_size=8)),
}


def examples(count=24, seed=0):
    rng, targets = np.random.default_rng(seed), np.arange(count) % 3
    colours = list(made.COLOURS.values())
    return np.stack([made.texture(colours[target], 32, 32, rng)[None] for target in targets]), targets


def trainer_of(kind, recipe, steps, seed=0):
    patches, targets = examples()
    with seeded(seed, device := torch_device()):
        course = Course(steps, seed, CLASSES, len(targets), ["rotate", "flip", "noise"])
        return kind(recipe, course, Examples(patches.__getitem__, targets), device)


def trained(name, steps):
    (trainer := trainer_of(*TRAINERS[name], steps)).run(0, 600)
    return TRAINERS[name][1], trainer.course, trainer.result()


@pytest.mark.parametrize("name", TRAINERS)
def test_pausing_after_every_step_changes_nothing(name):
    step, checkpoint = 0, None
    while step < 6:
        trainer = trainer_of(*TRAINERS[name], 6)
        if checkpoint:
            trainer.restore(checkpoint)
        step, last = trainer.run(step, 0), step
        assert step == last + 1
        checkpoint = trainer.checkpoint()
    for key, value in trained(name, 6)[2].items():
        np.testing.assert_allclose(trainer.result()[key], value, atol=1e-4 if torch.cuda.is_available() else 0)


@pytest.mark.parametrize("name", ["bayesian", "dropout", "gan"])
def test_a_classifier_learns_and_its_draws_differ(name):
    recipe, course, weights = trained(name, 150)
    classifier = TrainedClassifier(getattr(recipe, "classifier", recipe), course, weights)
    patches, targets = examples(60, seed=1)
    scores = classifier.posterior().score(Points.plain(classifier.features(patches)), 6, ["probabilities", "bald"])
    assert (scores["probabilities"].argmax(axis=1) == np.array(CLASSES)[targets]).mean() > 0.9
    assert scores["bald"].mean() > 1e-6


def test_the_dropout_heads_stored_draws_are_its_own_passes():
    torch.manual_seed(0)
    head, features, classes = DropoutHead(6), 3 * torch.rand(1, 6), torch.tensor([1, 4])
    passes = head(features.expand(20_000, -1), classes).detach()
    first, second = head.sample(20_000, classes)
    hidden = (first[:, :, :-1] @ features[0] + first[:, :, -1]).relu()
    draws = (second[:, :, :-1] @ hidden[..., None])[..., 0] + second[:, :, -1]
    for statistic in (torch.mean, torch.std):
        np.testing.assert_allclose(statistic(draws, dim=0), statistic(passes, dim=0), atol=0.02)


def test_the_gan_redraws_unseen_patches_and_samples_by_class():
    gan, (patches, targets) = TrainedGan(*trained("gan", 300)), examples(30, seed=1)
    classes, colours = np.array(CLASSES)[targets], np.array(list(made.COLOURS.values()))
    assert gan.known(patches[:, 0], np.where(np.arange(30) % 2, classes, 9)).tolist() == classes.tolist()
    assert np.abs(gan.reconstruct(patches[:, 0], classes).mean(axis=(1, 2)) - patches.mean(axis=(1, 2, 3))).max() < 12
    samples = gan.sample(classes, np.arange(30))
    nearest = np.linalg.norm(samples.mean(axis=(1, 2))[:, None] - colours, axis=2).argmin(axis=1)
    assert (nearest == targets).mean() > 0.9
    assert len({sample.tobytes() for sample in samples}) == 30
    assert np.abs(gan.sample(classes[7:8], np.array([7]))[0] - samples[7].astype(int)).max() <= 1


def test_one_step_moves_all_four_networks():
    trainer = trainer_of(GanTrainer, GanRecipe(input_px=32, width=8), 9)
    before = {key: value.copy() for key, value in trainer.result().items()}
    trainer.run(0, 0)
    assert [key for key, value in trainer.result().items() if np.array_equal(value, before[key])] == [
        "classifier.extractor.branches.0.0.mean",
        "classifier.extractor.branches.0.0.std",
    ]


def test_the_autoencoders_latents_tell_the_classes_apart():
    autoencoder, (patches, targets) = TrainedAutoencoder(*trained("autoencoder", 150)), examples(30, seed=1)
    assert np.abs(autoencoder.reconstruct(patches[:, 0]) - patches[:, 0].astype(int)).mean() < 22
    latents = autoencoder.latents(patches[:, 0])
    assert (targets[np.linalg.norm(latents[:, None] - latents, axis=2).argsort(axis=1)[:, 1]] == targets).all()


def test_the_autoencoder_keeps_its_best_epoch():
    trainer = trainer_of(*TRAINERS["autoencoder"], 6)
    for step in range(4):
        trainer.run(step, 0)
    best = {key: value.copy() for key, value in trainer.result().items()}
    trainer.optimisers[0].param_groups[0]["lr"] = 5
    trainer.run(4, 600)
    assert all(np.array_equal(value, best[key]) for key, value in trainer.result().items())


def test_the_large_autoencoder_is_resnet_50_and_its_mirror():
    network = Autoencoder(AutoencoderRecipe("resnet50")).eval()
    assert sum(parameter.numel() for parameter in network.encoder.parameters()) == 23_508_032
    assert network(torch.zeros(1, 3, 32, 32)).shape == (1, 3, 32, 32)


def test_divergence_is_reported():
    trainer = trainer_of(ClassifierTrainer, ClassifierRecipe("small", input_px=32, learning_rate=1e30), 6)
    with pytest.raises(histoloop.InvalidInput, match="lower learning_rate"):
        trainer.run(0, 600)
