"""Between training messages, the store and the torch networks, for the workers that train."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np
import torch

from histoloop.v1 import training_pb2 as pb
from histoloop_server.networks.device import seeded, torch_device
from histoloop_server.networks.training import Arrays, Examples, Trainer
from histoloop_server.recipes import Course
from histoloop_server.storage.store import ObjectStore
from histoloop_server.storage.tensors import mapped_arrays, read_arrays, write_arrays

Recipe = TypeVar("Recipe")
Network = TypeVar("Network")


def run_stretch(
    store: ObjectStore,
    training: pb.Training,
    kind: type[Recipe],
    make: Callable[[Recipe, Course, Examples, torch.device], Trainer],
) -> int:
    """Of a network that learns from patches."""
    recipe, course = kind(**json.loads(training.recipe_json)), Course(**json.loads(training.course_json))
    shards = [mapped_arrays(store, key) for key in training.example_keys]
    patches = [patch for shard in shards for patch in shard["patches"]]
    examples = Examples(patches.__getitem__, np.concatenate([shard["targets"] for shard in shards]))
    return train_on(store, training, course.seed, lambda device: make(recipe, course, examples, device))


def train_on(store: ObjectStore, training: pb.Training, seed: int, make: Callable[[torch.device], Trainer]) -> int:
    """From the training's checkpoint, or else from its start. Gives the number of the next step."""
    device = torch_device()
    with seeded(seed, device):
        trainer = make(device)
        if key := training.checkpoint_key or training.start_key:
            trainer.restore(read_arrays(store, key))
        else:
            trainer.begin()
    next_step = trainer.run(training.first_step, training.limit_s)
    write_arrays(store, training.result_key, trainer.result() if next_step == trainer.steps else trainer.checkpoint())
    return next_step


class StoredNetworks(Generic[Recipe, Network]):
    """Keeps the last few that were asked for."""

    def __init__(
        self, store: ObjectStore, kind: type[Recipe], make: Callable[[Recipe, Course, Arrays], Network]
    ) -> None:
        def load(recipe_json: str, course_json: str, key: str) -> Network:
            return make(kind(**json.loads(recipe_json)), Course(**json.loads(course_json)), read_arrays(store, key))

        self._load = lru_cache(2)(load)

    def forget(self) -> None:
        self._load.cache_clear()

    def __getitem__(self, network: pb.TrainedNetwork) -> Network:
        return self._load(network.recipe_json, network.course_json, network.weights_key)
