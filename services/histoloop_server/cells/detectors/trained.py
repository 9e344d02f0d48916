"""Finding nuclei with trained weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from histoloop_server.arrays import Pixels
from histoloop_server.cells.detectors.catalogue import DETECTORS
from histoloop_server.cells.detectors.fusing import fused
from histoloop_server.cells.detectors.glass import is_glass
from histoloop_server.cells.detectors.stars import RAYS, Stars
from histoloop_server.cores import usable_cores
from histoloop_server.detector_recipe import DetectorCourse, DetectorRecipe
from histoloop_server.networks.device import seeded, torch_device
from histoloop_server.networks.training import Arrays, load
from histoloop_server.nuclei import Nuclei

_INSET_PX = 0.01


class TrainedDetector:
    """Threads may share one. `severities` has one for each class, and higher is worse."""

    def __init__(self, recipe: DetectorRecipe, course: DetectorCourse, weights: Arrays) -> None:
        self._recipe, device = recipe.resolved(), torch_device(usable_cores())
        with seeded(course.seed, device):
            network = DETECTORS[recipe.network](self._recipe, course.class_count)
        load(network, weights)
        self._network = fused(network.eval()).placed(device)
        shapes = (0, 2), (0, RAYS, 2), (0,), (0, course.class_count)
        self._nothing = Stars(*(np.empty(shape, np.float32) for shape in shapes))

    def detect(self, pictures: Sequence[Pixels], severities: Sequence[int]) -> list[Nuclei]:
        return [nuclei for nuclei, _ in self.survey(pictures, severities)]

    @torch.inference_mode()
    def survey(self, pictures: Sequence[Pixels], severities: Sequence[int]) -> list[tuple[Nuclei, float]]:
        """Each picture's nuclei, and the corrections that they are expected to need."""
        torch_device(usable_cores())
        return [self._survey(picture, severities) for picture in pictures]

    def _survey(self, picture: Pixels, severities: Sequence[int]) -> tuple[Nuclei, float]:
        stars = self._nothing if is_glass(picture) else self._network.candidates(picture, severities)
        size = np.array(picture.shape[1::-1], np.float32)
        stars = replace(stars, rings=stars.rings.clip(0, size))
        # A centre just beyond the edge is of a nucleus that the edge cuts. Any further out is of the padding.
        stars = stars[((stars.centres < size + 1) & (np.ptp(stars.rings, axis=1) >= 1)).all(axis=1)]
        kept = stars[is_kept := stars.presence >= self._recipe.least_presence]
        invented_or_mistaken = (1 - kept.presence * kept.probabilities.max(axis=1)).sum()
        vertices = RAYS if self._network.knows_outlines else 0
        nuclei = Nuclei(
            centres=kept.centres.clip(_INSET_PX, size - _INSET_PX),
            classes=kept.probabilities.argmax(axis=1),
            sizes=np.full(len(kept.centres), vertices, np.int64),
            vertices=kept.rings[:, :vertices].reshape(-1, 2),
            presence=kept.presence,
            probabilities=kept.probabilities,
        )
        return nuclei, float(invented_or_mistaken + stars.presence[~is_kept].sum())
