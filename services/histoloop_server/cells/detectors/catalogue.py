"""The detectors by name."""

from collections.abc import Callable, Mapping

import torch

from histoloop_server.cells.detectors.detector import Detector
from histoloop_server.cells.detectors.rcnn import RcnnDetector
from histoloop_server.cells.detectors.star import StarDetector
from histoloop_server.detector_recipe import DetectorRecipe
from histoloop_server.networks.device import seeded

DETECTORS: Mapping[str, Callable[[DetectorRecipe, int], Detector]] = {"star": StarDetector, "mask-rcnn": RcnnDetector}


def check(recipe: DetectorRecipe) -> None:
    """Raises what a training would, and fetches the published weights that it needs."""
    with seeded(0, torch.device("cpu")):
        detector = DETECTORS[recipe.network](recipe.resolved(), 1)
        detector.body.check_local()
        detector.load_published()
