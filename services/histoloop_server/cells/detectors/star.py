"""The light detector: one pass of a U-Net, then a star-convex outline at each peak of its map of centres."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial import KDTree

from histoloop_server.arrays import Floats, Mask, Pixels
from histoloop_server.cells.detectors.backbone import Backbone
from histoloop_server.cells.detectors.crops import Crop
from histoloop_server.cells.detectors.detector import LEAST_CANDIDATE, Detector
from histoloop_server.cells.detectors.glass import padded
from histoloop_server.cells.detectors.star_loss import star_loss
from histoloop_server.cells.detectors.star_network import StarNetwork, peaks
from histoloop_server.cells.detectors.stars import Stars, remoteness, rings
from histoloop_server.detector_recipe import DetectorRecipe
from histoloop_server.networks.training import as_pictures

_NEIGHBOURS = 8
_SAME_REMOTENESS = 0.9


class StarDetector(Detector):
    def __init__(self, recipe: DetectorRecipe, class_count: int) -> None:
        super().__init__(recipe)
        self.network = StarNetwork(recipe, class_count)

    @property
    def body(self) -> Backbone:
        return self.network.body

    def loss(self, crops: Sequence[Crop], class_weights: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        with self.autocast():
            maps = self.network(as_pictures(np.stack([crop.pixels for crop in crops]), self.device))
        return star_loss(self.network, maps, crops, class_weights, rng)

    def candidates(self, picture: Pixels, severities: Sequence[int]) -> Stars:
        maps = self.network(as_pictures(padded(picture, self.network.unit_px)[None], self.device))
        pictures, points = peaks(maps.centre)
        found = self.network.describe(maps, pictures, points)
        columns = points, found.offsets, found.radii, found.presence.sigmoid(), found.classes.softmax(dim=1)
        origins, offsets, radii, presence, probabilities = (column.cpu().numpy() for column in columns)
        if not self.knows_outlines:
            origins, offsets, radii = origins + offsets, 0 * offsets, np.full_like(radii, self.recipe.point_radius_px)
        rows = np.argsort(-presence, kind="stable")[: np.count_nonzero(presence >= LEAST_CANDIDATE)]
        rows = rows[_is_first(origins[rows], radii[rows])]
        return Stars(origins + offsets, rings(origins, radii), presence, probabilities)[rows]


def _is_first(origins: Floats, radii: Floats) -> Mask:
    """Whether each lies outside all those before it."""
    is_first = np.ones(len(origins), bool)
    if len(origins) > 1:
        near = KDTree(origins).query(origins, min(_NEIGHBOURS + 1, len(origins)))[1]
        across, down = np.moveaxis(origins[near] - origins[:, None], 2, 0)
        is_later = near > np.arange(len(origins))[:, None]
        is_first[near[is_later & (remoteness(across, down, radii) < _SAME_REMOTENESS)]] = False
    return is_first
