"""Generated patches for users to look at, as PNG files that say what they are."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, PngImagePlugin

from histoloop.errors import InvalidInput, NotFound
from histoloop.generated import GENERATED_MARK
from histoloop_server.arrays import Pixels
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.state import rows_of
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.projects import Project
from histoloop_server.orchestrator.training import networks
from histoloop_server.orchestrator.training.feed import Feed
from histoloop_server.orchestrator.training.networks import Network, Purpose
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.storage.store import digest


@dataclass(frozen=True)
class Generated:
    """`label` is the class that it was made as, and is empty for an autoencoder's."""

    png: bytes
    label: str


def reconstructions(workspace: Workspace, snapshot: Snapshot, patches: Sequence[PatchId], by: str) -> list[Generated]:
    if by not in ("gan", "autoencoder"):
        raise InvalidInput(f"There is no network {by!r} that reconstructs. Choose gan or autoencoder.")
    project, made = snapshot.project, []
    network = _trained(workspace, project, "gan" if by == "gan" else "autoencoder")
    class_of = dict(zip(snapshot.classified.tolist(), snapshot.targets.tolist(), strict=True))
    feed = Feed.of_pool(workspace, project, snapshot.pool.table)
    for rows, real in feed.blocks(rows_of(snapshot, patches), network.recipe["input_px"]):
        if by == "gan":
            given = np.array([class_of.get(row, -1) for row in rows.tolist()])
            pictures, classes = workspace.generative.reconstruct_with_gan(network.reference(), real[:, 0], given)
            made += [Generated(_png(p), project.classes[c]) for p, c in zip(pictures, classes.tolist(), strict=True)]
        else:
            pictures = workspace.generative.reconstruct_with_autoencoder(network.reference(), real[:, 0])
            made += [Generated(_png(picture), "") for picture in pictures]
    return made


def samples(workspace: Workspace, project: Project, label: str, seed: int, numbers: range) -> list[Generated]:
    if label not in project.classes:
        raise NotFound(f"There is no class {label!r}. The classes are: {', '.join(project.classes)}.")
    network, target = _trained(workspace, project, "gan"), project.classes.index(label)
    if target not in network.course["classes"]:
        raise InvalidInput(f"No patch has the class {label!r}, so none can be generated. Label some first.")
    if not numbers:
        return []
    seeds = np.array([int(digest(seed, number)[:15], 16) for number in numbers])
    pictures = workspace.generative.sample(network.reference(), np.full(len(seeds), target), seeds)
    return [Generated(_png(picture), label) for picture in pictures]


def _trained(workspace: Workspace, project: Project, purpose: Purpose) -> Network:
    if network := networks.latest(workspace, project.id, purpose):
        return network
    raise NotFound(f"Project {project.name!r} has no {purpose} yet. Train it first.")


def _png(patch: Pixels) -> bytes:
    (notes := PngImagePlugin.PngInfo()).add_text(*GENERATED_MARK)
    Image.fromarray(patch).save(png := io.BytesIO(), "PNG", pnginfo=notes, compress_level=1)
    return png.getvalue()
