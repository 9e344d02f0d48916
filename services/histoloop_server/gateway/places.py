"""Patches as the page is told of them."""

from collections.abc import Iterable, Mapping
from typing import Any

from histoloop.project import Project

Json = dict[str, Any]


def placed(project: Project, items: Iterable[Mapping[str, Any]]) -> list[Json]:
    """Gives each item, which has a patch's `id`, what a viewer needs to know of its image, and no more."""
    found = [(item, item["id"].partition("-")[0]) for item in items]
    extents = project.pictures.extents({image_id for _, image_id in found})
    return [{**item, "image": vars(extents[image_id])} for item, image_id in found if image_id in extents]
