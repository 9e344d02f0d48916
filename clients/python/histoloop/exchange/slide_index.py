"""Finds a project's image by a name that a person or a file gives it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from histoloop.errors import InvalidInput
from histoloop.exchange.label_folder import NAME_ENDING
from histoloop.records import ImageInfo
from histoloop.slide_names import name_keys, path_keys


class SlideIndex:
    def __init__(self, images: Sequence[ImageInfo]) -> None:
        self.images = images
        self._found: dict[str, list[ImageInfo]] = defaultdict(list)
        for image in images:
            for key in dict.fromkeys([image.id, *image.dicom.get("downsamples", ()), *path_keys(image.source)]):
                self._found[key].append(image)

    def of_file(self, path: Path, slide: str | None, hints: Sequence[str], alone: bool) -> ImageInfo:
        """The one that the user names, or that the file does. A file that comes `alone` fits a project's only image."""
        stem = path.name[: -len(path.suffix)].removesuffix(".ome")
        if image := self.find([slide] if slide else [*hints, stem, NAME_ENDING.sub("", stem)]):
            return image
        if alone and not (slide or hints) and len(self.images) == 1:
            return self.images[0]
        raise InvalidInput(
            f"The project has no image {slide or stem!r}. Add it first, or name it with slide= (--slide)."
        )

    def find(self, names: Iterable[str]) -> ImageInfo | None:
        """The image that the first telling name stands for."""
        unclear = None
        for name in filter(None, names):
            found = next(filter(None, map(self._found.get, name_keys(name))), [])
            found = [image for image in found if image.source == name] or found
            if len(found) == 1:
                return found[0]
            if found and not unclear:
                unclear = f"{name!r} fits both {found[0].source} and {found[1].source}. Name the slide with its folder."
        if unclear:
            raise InvalidInput(unclear)
        return None
