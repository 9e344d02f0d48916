"""Reads patches on every core, and hands each small batch to a function while other threads read on."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

from PIL import Image

from histoloop.errors import UnreadableFile
from histoloop_server.cores import usable_cores
from histoloop_server.features.images import files
from histoloop_server.features.images.resampling import read_patch, read_tile
from histoloop_server.features.images.sources.source import Rectangle, Source
from histoloop_server.features.shelf import Shelf
from histoloop_server.image_file import Regions
from histoloop_server.observing.stages import timed

Result = TypeVar("Result")


class PatchReader:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self.threads = ThreadPoolExecutor(usable_cores())

    def map(
        self,
        regions: Sequence[Regions],
        patch_size_px: int,
        batch_size: int,
        consume: Callable[[list[Image.Image], int], Result],
    ) -> tuple[list[Result], dict[int, str]]:
        """The batches' results in order, and by position the cause for each file that failed.

        `consume` also gets the number of the batch's first patch. After any failure the results are incomplete.
        """
        failures: dict[int, str] = {}
        slides: dict[int, Source] = {}

        def read(index: int, rectangle: Rectangle) -> Image.Image:
            if index in slides:
                return read_patch(slides[index], rectangle, patch_size_px)
            with self._shelf.opened(regions[index].file) as tile:
                return read_tile(tile)

        def work(start: int) -> Result | None:
            pictures = []
            for index, rectangle in patches[start : start + batch_size]:
                try:
                    if index not in failures:
                        with timed("read patch"):
                            pictures.append(read(index, rectangle))
                except UnreadableFile as error:
                    failures.setdefault(index, str(error))
                    files.forget(regions[index].file.id)
            return None if failures else consume(pictures, start)

        with ExitStack() as opened:
            for index, item in enumerate(regions):
                try:
                    if not item.file.is_tile:
                        slides[index] = opened.enter_context(self._shelf.opened(item.file))
                except UnreadableFile as error:
                    failures[index] = str(error)
            patches = [(i, Rectangle(*row)) for i, item in enumerate(regions) for row in item.rectangles.tolist()]
            starts = range(0, len(patches), batch_size)
            tasks = [self.threads.submit(work, start) for start in starts]
            return [result for task in tasks if (result := task.result()) is not None], failures
