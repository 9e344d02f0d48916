"""From the names of classes in other people's files to a project's answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from histoloop.answers import ARTIFACT, UNSURE
from histoloop.errors import InvalidInput
from histoloop.exchange.file_names import safe_name
from histoloop.exchange.manifest import some_of

# From a name, or a mask's value, to a class, ARTIFACT, UNSURE, or None to leave it out.
ClassMap = Mapping[Any, str | None]
NO_CLASS = '"" (shapes with no class)'


class ClassMapping:
    """Letter case does not matter. `unknown` counts what was asked about and has no answer."""

    def __init__(
        self,
        classes: Sequence[str],
        mapping: ClassMap,
        site_mapping: Mapping[str, ClassMap],
        other_answers: Sequence[str] = (ARTIFACT, UNSURE),
    ) -> None:
        self.answers = [*classes, *other_answers]
        self._own = {safe_name(name).casefold(): name for name in reversed(self.answers)}
        self._own |= {name.casefold(): name for name in reversed(self.answers)}
        self._general = self._checked(mapping)
        self._by_site = {site.casefold(): self._checked(each) for site, each in site_mapping.items()}
        self.unknown: Counter[str] = Counter()

    def __call__(self, names: Sequence[str], site: str = "", *, optional: bool = False) -> str | None:
        """The answer for the first of the names that has one. With none at all, the name is ""."""
        given = self._general | self._by_site.get(site.casefold(), {})
        for name in names or [""]:
            if name.casefold() in given:
                return given[name.casefold()]
            if name in self.answers or name.casefold() in self._own:
                return name if name in self.answers else self._own[name.casefold()]
        if not names or optional:
            return None
        if "*" not in given:
            self.unknown[names[0] + (f" (site {site or 'not given'})" if self._by_site else "")] += 1
        return given.get("*")

    def refuse_unknown(self, path: Path) -> None:
        if unknown := list(self.unknown):
            raise InvalidInput(
                f"{path} has classes that the project lacks, so nothing was imported: "
                f"{some_of([name or NO_CLASS for name in unknown])}. Map each to "
                f"one of {', '.join(self.answers)}, or to None to leave it out, as in "
                f"mapping={{{unknown[0].partition(' (site ')[0]!r}: ...}} or --map; or add the class."
            )

    def _checked(self, mapping: ClassMap) -> dict[str, str | None]:
        checked: dict[str, str | None] = {}
        for name, answer in mapping.items():
            if answer is not None and str(answer).casefold() not in self._own:
                raise InvalidInput(f"{name!r} is mapped to {answer!r}, which is none of {', '.join(self.answers)}.")
            exact = answer is None or answer in self.answers
            checked[str(name).strip().casefold()] = answer if exact else self._own[str(answer).casefold()]
        return checked
