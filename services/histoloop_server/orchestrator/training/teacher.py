"""Brings a project's networks up to date with a snapshot of its labels."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from histoloop.errors import InvalidInput
from histoloop_server.arrays import Integers, Mask
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.patch_id import keys_of
from histoloop_server.orchestrator.training import generated, networks
from histoloop_server.orchestrator.training.feed import Feed
from histoloop_server.orchestrator.training.networks import Network, Purpose
from histoloop_server.orchestrator.training.stretches import Examples, Plan, Report, lesson, train
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.points import Points
from histoloop_server.recipes import Course, steps_for
from histoloop_server.storage.store import digest
from histoloop_server.storage.tensors import read_arrays, write_arrays

_REMINDERS = 2


class Teacher:
    """A network that already knows exactly the snapshot's labels is not trained again."""

    def __init__(self, workspace: Workspace, snapshot: Snapshot) -> None:
        self._workspace, self._snapshot = workspace, snapshot
        self._project, self._learning = snapshot.project, snapshot.project.learning
        self.feed = Feed.of_pool(workspace, snapshot.project, snapshot.pool.table)

    @cached_property
    def labelled(self) -> tuple[Integers, Integers]:
        """The rows that have a class and pixels, and those classes."""
        scales = self._learning.classifier.scales if self._learning.classifier else 1
        kept = self.feed.keep(self._snapshot.classified, scales)
        return self._snapshot.classified[kept], self._snapshot.targets[kept]

    def autoencoder(self, report: Report) -> Network:
        """It learns from the pool, and again only if that has doubled or more cases are held out."""
        recipe, pool = self._learning.autoencoder, self._snapshot.pool
        if not len(pool):
            raise InvalidInput(f"Project {self._project.name!r} has no patches to learn from yet. Add images first.")

        def plan() -> Plan:
            rows = np.sort(
                np.argsort(np.isin(np.arange(len(pool)), self._snapshot.held), kind="stable")[: recipe.patches]
            )
            seed = self._project.seed_for(0, "autoencoder")
            examples = self._examples(rows, np.zeros(len(rows), np.int64), recipe.input_px)
            return lesson(recipe, examples, lambda count: Course(steps_for(recipe, count), seed))

        held_out = sorted(key for key, split in self._snapshot.pools.cases.assigned.items() if split != "training")
        network_id = digest(self._project.id, "autoencoder", len(pool).bit_length(), held_out)
        return train(self._workspace, self._project.id, "autoencoder", network_id, plan, report)

    def gan(self, report: Report) -> Network:
        recipe, (rows, classes) = self._learning.gan, self.labelled
        if not len(rows):
            raise InvalidInput(
                "The CVAE-GAN learns from patches that have a class, and there are none. Label some first."
            )

        def plan(parent: Network | None, is_old: Mask) -> Plan:
            examples = self._examples(rows, classes, recipe.input_px)
            if parent and self._learning.joint:
                known = np.isin(classes, parent.course["classes"])
                made = self._generated(parent, rows[known], classes[known], recipe.input_px)
                examples = itertools.chain(examples, made)
            steps = recipe.steps if parent else recipe.first_steps
            return lesson(recipe, examples, lambda _: self._course(steps, "gan"), parent)

        return self._taught("gan", plan, report)

    def classifier(self, gan: Network | None, report: Report) -> Network:
        recipe, strategy = self._learning.classifier, self._project.make_strategy()
        assert recipe is not None

        def plan(parent: Network | None, is_old: Mask) -> Plan:
            rows, classes = self.labelled
            # Only the dropout head has outputs to spare for a new class.
            fits = parent and (recipe.head == "dropout" or parent.course["classes"] == np.unique(classes).tolist())
            start = parent if strategy.continues and fits else None
            if start:
                rng = np.random.default_rng(self._seed("rehearsal"))
                shown = ~is_old
                shown[is_old] = strategy.rehearsed(self._misclassified(start, rows[is_old], classes[is_old]), rng)
                # With none of a class in sight, the quickest way to fit the rest is to forget it.
                for missing in np.setdiff1d(classes, classes[shown]):
                    shown[rng.permutation(np.flatnonzero(classes == missing))[:_REMINDERS]] = True
                rows, classes = rows[shown], classes[shown]
            examples = self._examples(rows, classes, recipe.input_px, recipe.scales)
            if gan:
                examples = itertools.chain(
                    examples, self._generated(gan, rows, classes, recipe.input_px, recipe.scales)
                )

            def course(count: int) -> Course:
                return replace(self._course(steps_for(recipe, count), "classifier"), is_partial=bool(start))

            return lesson(recipe, examples, course, start)

        return self._taught("classifier", plan, report)

    def _taught(self, purpose: Purpose, plan: Callable[[Network | None, Mask], Plan], report: Report) -> Network:
        """`plan` is given the network that it may go on from, and which of the labels that one knows."""
        rows, classes = self.labelled
        keys = keys_of([self.feed.table.patch_id(row) for row in rows.tolist()]).view(np.int64)
        labels = list(zip(keys.tolist(), classes.tolist(), strict=True))
        last, known = networks.latest(self._workspace, self._project.id, purpose), set[tuple[int, ...]]()
        if last:
            known = set(map(tuple, read_arrays(self._workspace.store, _labels_key(last.folder))["labels"].tolist()))
            if known == set(labels):
                return last
        # Weights remember, so after a label has been corrected or taken back, training starts afresh.
        parent = last if known <= set(labels) else None
        network_id = digest(self._project.id, purpose, last and last.id, labels)

        def recorded_plan() -> Plan:
            key = _labels_key(networks.folder_of(self._project.id, network_id))
            write_arrays(self._workspace.store, key, {"labels": np.array(labels, np.int64)})
            return plan(parent, np.array([label in known for label in labels]))

        return train(self._workspace, self._project.id, purpose, network_id, recorded_plan, report)

    def _course(self, steps: int, purpose: Purpose) -> Course:
        classes = self.labelled[1]
        return Course(steps, self._seed(purpose), np.unique(classes).tolist(), len(classes), self._learning.changes)

    def _seed(self, purpose: str) -> int:
        return self._project.seed_for(len(self.labelled[0]), purpose)

    def _examples(self, rows: Integers, classes: Integers, side_px: int, scales: int = 1) -> Examples:
        for some, patches in self.feed.blocks(rows, side_px, scales):
            yield patches, classes[np.searchsorted(rows, some)]

    def _generated(self, gan: Network, rows: Integers, classes: Integers, side_px: int, scales: int = 1) -> Examples:
        return generated.for_training(self._workspace, self._project, gan, self.feed, rows, classes, side_px, scales)

    def _misclassified(self, network: Network, rows: Integers, classes: Integers) -> Mask:
        inference, head_key, wrong = self._workspace.inference, f"{network.folder}/head.safetensors", []
        recipe = self._learning.classifier
        assert recipe is not None
        inference.draw_head(network.reference(), head_key)
        for patches, given in self._examples(rows, classes, recipe.input_px, recipe.scales):
            points = Points.plain(inference.extract(network.reference(), patches))
            scores = inference.score(head_key, points, len(self._project.classes), ["probabilities"])
            wrong.append(scores["probabilities"].argmax(axis=1) != given)
        return np.concatenate(wrong)


def _labels_key(folder: str) -> str:
    return f"{folder}/labels.safetensors"
