"""What only a cell project has."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from histoloop.errors import InvalidInput
from histoloop_server import options
from histoloop_server.detector_recipe import DetectorRecipe

GRADES = ("normal", "suspect", "abnormal")
_STRATEGIES = ("focus", "random")
_GRADE_OF_NAME = {
    **dict.fromkeys(("normal", "yin", "nilm"), "normal"),
    **dict.fromkeys(("suspect", "suspicious", "yinyang"), "suspect"),
    **dict.fromkeys(("abnormal", "yang"), "abnormal"),
}


@dataclass(frozen=True)
class CellSettings:
    """`grades` is by a class's position. It is empty for one that is not counted, and lacks those added since."""

    recipe: DetectorRecipe
    strategy: str
    grades: Sequence[str]

    @classmethod
    def checked(
        cls, classes: Sequence[str], detector_options: Mapping[str, Any], strategy: str, grades: Mapping[str, str]
    ) -> "CellSettings":
        if strategy not in _STRATEGIES:
            raise InvalidInput(f"A cell project has no strategy {strategy!r}. Choose focus or random.")
        recipe = options.checked(DetectorRecipe, "The detector", detector_options).resolved()
        return cls(recipe, strategy, graded(classes, grades) if grades else [])

    def known_grades(self, classes: Sequence[str]) -> list[str | None]:
        """Those that were given, and for further classes those that their names have, or None."""
        return [*self.grades, *map(_by_name, classes[len(self.grades) :])]

    def counted_as(self, classes: Sequence[str]) -> list[str]:
        """A class that nobody has placed may be the worst of all, so until then none is counted."""
        known = self.known_grades(classes)
        return [""] * len(classes) if None in known else [grade or "" for grade in known]

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "CellSettings":
        return cls(DetectorRecipe(**record["recipe"]), record["strategy"], record["grades"])


def graded(classes: Sequence[str], grades: Mapping[str, str]) -> list[str]:
    for name, grade in grades.items():
        if name not in classes or grade not in GRADES:
            raise InvalidInput(
                f"{name!r} cannot have the grade {grade!r}. The classes are {', '.join(classes)}, and the grades "
                f"{', '.join(GRADES)}."
            )
    return [grades.get(name) or _by_name(name) or "" for name in classes]


def grades_by_name(classes: Sequence[str], grades: Sequence[str | None]) -> dict[str, str]:
    return {name: grade for name, grade in zip(classes, grades, strict=False) if grade}


def _by_name(name: str) -> str | None:
    return _GRADE_OF_NAME.get(re.sub(r"[\W_]", "", name.casefold()))
