"""What a model sees: patches in the frozen encoder's space, or through the classifier that was trained for it."""

from collections.abc import Iterator

import numpy as np

from histoloop_server.arrays import Floats, Integers, Pixels
from histoloop_server.orchestrator.loop.row_cache import RowCache
from histoloop_server.orchestrator.projects import Project
from histoloop_server.orchestrator.training.feed import Feed
from histoloop_server.orchestrator.training.networks import Network
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.points import Points


class Sight:
    """Of the feed's rows.

    Attributes:
        side_px: With `scales`, the shape of the patches that it reads.
    """

    def __init__(
        self, workspace: Workspace, project: Project, feed: Feed, space_key: str, classifier: Network | None
    ) -> None:
        self.feed, self.space_key = feed, space_key
        self._workspace, self._encoder_id = workspace, project.cut.encoder_id
        recipe = project.learning.classifier if classifier else None
        self.classifier = classifier.reference(vars(recipe)) if classifier else None
        self.side_px: int = recipe.input_px if recipe else project.encoder["input_px"]
        self.scales = recipe.scales if recipe else 1
        self._cache = RowCache(len(feed.table), lambda rows: np.column_stack([*vars(self._read(rows)).values()]))

    def points(self, rows: Integers) -> Points:
        packed = self._cache(rows)
        width = packed.shape[1] // 2
        return Points(packed[:, :width], packed[:, width:-1], packed[:, -1])

    def points_of(self, patches: Pixels) -> Points:
        """(n, scales, side, side, 3), which need be in no file."""
        if self.classifier:
            return Points.plain(self._workspace.inference.extract(self.classifier, patches))
        return self._workspace.outliers.map_vectors(self.space_key, self.embeddings_of(patches))

    def embeddings_of(self, patches: Pixels) -> Floats:
        return self._workspace.features.embed_pictures(self._encoder_id, patches[:, 0])

    def patches(self, rows: Integers) -> Iterator[tuple[Integers, Pixels]]:
        return self.feed.blocks(rows, self.side_px, self.scales)

    def _read(self, rows: Integers) -> Points:
        if self.classifier:
            return Points.joined([self.points_of(patches) for _, patches in self.patches(rows)])
        return self._workspace.outliers.map_vectors(self.space_key, self.feed.table.stored[rows])


def latents(workspace: Workspace, feed: Feed, autoencoder: Network) -> RowCache:
    def encode(rows: Integers) -> Floats:
        blocks = feed.blocks(rows, autoencoder.recipe["input_px"])
        return np.concatenate([workspace.generative.encode(autoencoder.reference(), each[:, 0]) for _, each in blocks])

    return RowCache(len(feed.table), encode)
