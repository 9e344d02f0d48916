"""Reads patches on every core, and hands each small batch to a function while other threads read on."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import TypeVar

from PIL import Image

from histoloop.errors import UnreadableFile
from histoloop_server.cores import usable_cores
from histoloop_server.features.images.files import open_unchanged
from histoloop_server.features.images.resampling import read_scaled
from histoloop_server.features.images.source import Rectangle, Source
from histoloop_server.image_file import Regions

Result = TypeVar("Result")


class PatchReader:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(usable_cores())

    def map(
        self,
        regions: Sequence[Regions],
        patch_size_px: int,
        batch_size: int,
        consume: Callable[[list[Image.Image]], Result],
    ) -> tuple[list[Result], dict[int, str]]:
        """The batches' results in order, and by position the cause for each file that failed.

        After any failure the results are incomplete and must not be used.
        """
        failures: dict[int, str] = {}
        slides: dict[int, Source] = {}

        def read(index: int, rectangle: Rectangle) -> Image.Image:
            if index in slides:
                return read_scaled(slides[index], rectangle, (patch_size_px, patch_size_px))
            with open_unchanged(regions[index].file) as tile:
                return tile.read(0, rectangle)

        def work(batch: Sequence[tuple[int, Rectangle]]) -> Result | None:
            pictures = []
            for index, rectangle in batch:
                try:
                    if index not in failures:
                        pictures.append(read(index, rectangle))
                except UnreadableFile as error:
                    failures.setdefault(index, str(error))
            return None if failures else consume(pictures)

        with ExitStack() as opened:
            for index, item in enumerate(regions):
                try:
                    if not item.file.is_tile:
                        slides[index] = opened.enter_context(open_unchanged(item.file))
                except UnreadableFile as error:
                    failures[index] = str(error)
            patches = [(i, Rectangle(*row)) for i, item in enumerate(regions) for row in item.rectangles.tolist()]
            starts = range(0, len(patches), batch_size)
            tasks = [self._threads.submit(work, patches[start : start + batch_size]) for start in starts]
            # Even if one task raises, no slide may be closed while another still reads it.
            wait(tasks)
        return [result for task in tasks if (result := task.result()) is not None], failures
