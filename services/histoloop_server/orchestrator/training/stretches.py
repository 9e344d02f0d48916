"""Runs a training as bounded calls, and commits the checkpoint of each."""

import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histoloop.errors import NotFound
from histoloop.v1 import training_pb2 as pb
from histoloop_server.arrays import Integers, Pixels
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.training import networks
from histoloop_server.orchestrator.training.networks import Network, Purpose
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.recipes import Course, Recipe
from histoloop_server.storage.tensors import write_arrays

# It is given the share that is done, and raises if the work is no longer wanted.
Report = Callable[[float], None]
Arrays = Mapping[str, NDArray[Any]]
# Runs of patches, (n, scales, side, side, 3), with their classes.
Examples = Iterable[tuple[Pixels, Integers]]

# Short at first, for quick news of progress; then long enough that a large checkpoint costs little.
_FIRST_LIMIT_S = 2
_LONGEST_LIMIT_S = 30


@dataclass(frozen=True)
class Plan:
    """Each of the `examples` is stored as an object, and then `course` is asked."""

    recipe: Mapping[str, Any]
    examples: Iterable[Arrays]
    course: Callable[[], Mapping[str, Any]]
    start: Network | None


def lesson(recipe: Recipe, examples: Examples, course: Callable[[int], Course], start: Network | None = None) -> Plan:
    """For a network that learns from patches. `course` is given the number of examples."""
    classes, sizes = course(1).classes, list[int]()

    def shards() -> Iterator[Arrays]:
        for patches, given in examples:
            sizes.append(len(patches))
            yield {"patches": patches, "targets": np.searchsorted(classes, given)}

    return Plan(vars(recipe), shards(), lambda: vars(course(sum(sizes))), start)


def train(
    workspace: Workspace, project_id: str, purpose: Purpose, network_id: str, plan: Callable[[], Plan], report: Report
) -> Network:
    """Goes on from the checkpoint of a network with that id, if there is one. A project trains one at a time."""
    network = networks.by_id(workspace, project_id, network_id)
    folder = networks.folder_of(project_id, network_id)
    try:
        if network is None:
            networks.prune(workspace, project_id, purpose)
            network = _begin(workspace, project_id, purpose, network_id, plan(), report)
        limit_s = _FIRST_LIMIT_S
        while not network.is_trained:
            report(network.step / network.course["steps"])
            network, limit_s = _stretch(workspace, network, limit_s), min(_LONGEST_LIMIT_S, 2 * limit_s)
    except BaseException:
        # Its project may have been deleted while a worker was still writing.
        if networks.by_id(workspace, project_id, network_id) is None:
            workspace.store.delete_below(folder)
        raise
    workspace.store.delete_below(f"{folder}/examples")
    return network


def _begin(
    workspace: Workspace, project_id: str, purpose: Purpose, network_id: str, plan: Plan, report: Report
) -> Network:
    keys: list[str] = []
    for arrays in plan.examples:
        report(0)
        keys.append(f"{networks.folder_of(project_id, network_id)}/examples/{len(keys)}.safetensors")
        write_arrays(workspace.store, keys[-1], arrays)
    network = Network(
        id=network_id,
        project_id=project_id,
        purpose=purpose,
        number=networks.next_number(workspace, project_id),
        recipe=plan.recipe,
        course=plan.course(),
        example_keys=keys,
        start_key=plan.start.result_key if plan.start else "",
        step=0,
        result_key="",
    )
    with workspace.database.write() as connection:
        connection.execute(schema.networks.insert().values(vars(network)))
    return network


def _stretch(workspace: Workspace, network: Network, limit_s: float) -> Network:
    training = pb.Training(
        recipe_json=json.dumps(network.recipe),
        course_json=json.dumps(network.course),
        example_keys=network.example_keys,
        start_key=network.start_key,
        checkpoint_key=network.result_key,
        first_step=network.step,
        limit_s=limit_s,
        result_key=f"{network.folder}/{uuid.uuid4().hex}.safetensors",
    )
    run = {
        "classifier": workspace.inference.train_classifier,
        "gan": workspace.generative.train_gan,
        "autoencoder": workspace.generative.train_autoencoder,
        "detector": workspace.cells.train_detector,
    }[network.purpose]
    advanced = replace(network, step=run(training), result_key=training.result_key)
    with workspace.database.write() as connection:
        if not connection.execute(schema.networks.update().filter_by(id=network.id).values(vars(advanced))).rowcount:
            raise NotFound("The project has been deleted.")
    if network.result_key:
        workspace.store.delete(network.result_key)
    return advanced
