"""Finds a project's image by a name that a person or a file gives it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from histoloop.errors import InvalidInput
from histoloop.records import ImageInfo
from histoloop.slide_names import name_keys, path_keys


class SlideIndex:
    def __init__(self, images: Sequence[ImageInfo]) -> None:
        self.images = images
        self._found: dict[str, list[ImageInfo]] = defaultdict(list)
        for image in images:
            for key in dict.fromkeys([image.id, *image.dicom.get("downsamples", ()), *path_keys(image.source)]):
                self._found[key].append(image)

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
