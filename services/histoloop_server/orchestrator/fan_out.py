"""Does several pieces of work at once, to keep every replica busy."""

import contextvars
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 256


@contextmanager
def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], width: Callable[[], int]
) -> Iterator[Iterator[Result]]:
    """The results. `width` is how many may be in hand, which may change. Leaving the block begins no more."""

    def results() -> Iterator[Result]:
        begun: deque[Future[Result]] = deque()
        for item in items:
            # One that is slow must not leave the others idle, so twice as many may wait to be collected.
            while begun and (begun[0].done() or len(begun) >= 2 * width()):
                yield begun.popleft().result()
            while sum(not each.done() for each in begun) >= width():
                wait([each for each in begun if not each.done()], return_when=FIRST_COMPLETED)
            begun.append(threads.submit(contextvars.copy_context().run, work, item))
        while begun:
            yield begun.popleft().result()

    with ThreadPoolExecutor(_MOST_THREADS) as threads:
        yield results()
