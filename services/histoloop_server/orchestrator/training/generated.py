"""Generated patches. They have no id, so nothing can label, evaluate or export them."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from histoloop_server.arrays import Integers, Pixels
from histoloop_server.orchestrator.projects import Project
from histoloop_server.orchestrator.training.feed import Feed, in_runs
from histoloop_server.orchestrator.training.networks import Network
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.resizing import resized, with_mirrored_context


def for_training(
    workspace: Workspace,
    project: Project,
    gan: Network,
    feed: Feed,
    rows: Integers,
    classes: Integers,
    side_px: int,
    scales: int = 1,
) -> Iterator[tuple[Pixels, Integers]]:
    """As the project asks: a reconstruction of each row, and as many samples, equally of each class."""
    own_px = project.learning.gan.input_px

    def fitted(patches: Pixels, given: Integers) -> Iterator[tuple[Pixels, Integers]]:
        for some in in_runs(np.arange(len(patches)), side_px, scales):
            sized = [resized(Image.fromarray(patch), side_px) for patch in patches[some]]
            yield np.stack([with_mirrored_context(each) if scales > 1 else each[None] for each in sized]), given[some]

    for some in in_runs(np.arange(len(rows)), own_px):
        if "reconstruct" in project.learning.augment:
            ((_, patches),) = feed.blocks(rows[some], own_px)
            made, _ = workspace.generative.reconstruct_with_gan(gan.reference(), patches[:, 0], classes[some])
            yield from fitted(made, classes[some])
        if "sample" in project.learning.augment:
            wanted = np.array(gan.course["classes"])[some % len(gan.course["classes"])]
            yield from fitted(workspace.generative.sample(gan.reference(), wanted, gan.course["seed"] + some), wanted)
