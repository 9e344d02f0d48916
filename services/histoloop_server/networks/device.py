"""Where torch computes, and with what chance."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_DRAWING = threading.Lock()


def torch_device(threads: int = 1) -> torch.device:
    """Also sets how many cores the calling thread's operations use. Small ones are fastest on one."""
    torch.set_num_threads(threads)
    # A weight or a moment that decays towards zero would slow a CPU down many times over.
    torch.set_flush_denormal(True)
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def default_generator(device: torch.device) -> torch.Generator:
    if device.type != "cuda":
        return torch.default_generator
    torch.cuda.init()  # type: ignore[no-untyped-call]
    return torch.cuda.default_generators[torch.cuda.current_device()]


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Initialisers and dropout draw from generators that all threads share, so those who use them take turns."""
    with _DRAWING:
        for generator in (torch.default_generator, default_generator(device)):
            generator.manual_seed(seed)
        yield
