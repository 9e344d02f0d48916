"""Chooses the cases to hold out. The choice depends on the manifest and the seed, and never on pixels or labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import sqlalchemy as sa

from histoloop.errors import InvalidInput
from histoloop_server.orchestrator import images, labels, manifest, projects
from histoloop_server.orchestrator.cases import Cases, Split, assign, case_key
from histoloop_server.orchestrator.cells import fields
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.manifest import Row
from histoloop_server.orchestrator.projects import Project
from histoloop_server.orchestrator.study import columns
from histoloop_server.storage.store import digest


@dataclass(frozen=True)
class Choice:
    """A share of the cases; or, with a `column`, those that have one of its `values`."""

    share: float
    column: str
    values: Sequence[str]


@dataclass(frozen=True)
class _Slide:
    """`name` stands for its case in the draw."""

    case: str
    name: str
    row: Row | None
    is_pooled: bool


def hold_out(
    connection: sa.Connection,
    project: Project,
    choices: Mapping[Split, Choice],
    stratify: Sequence[str] | None,
    slides_are_cases: bool,
) -> int:
    """Gives the number of answered patches that no longer train."""
    shares = [choice.share for choice in choices.values()]
    if not (all(share >= 0 for share in shares) and sum(shares) <= 1) or not any(
        c.share or c.column for c in choices.values()
    ):
        raise InvalidInput(
            f"Shares of {' and '.join(f'{share:g}' for share in shares)} cannot be held out. Give shares from 0 to 1, "
            "together more than 0 and at most 1."
        )
    cases_by = "slide" if slides_are_cases or project.cases_by == "slide" else "patient"
    before, slides = Cases(connection, project.id), _slides(connection, project, cases_by)
    splits: dict[str, Split] = {slide.case: before.assigned.get(slide.case, "training") for slide in slides}
    for split, choice in choices.items():
        splits |= dict.fromkeys(_named(slides, choice, splits, split) if choice.column else (), split)
    in_strata = _in_strata(project, slides, stratify)
    for split, choice in choices.items():
        wanted = max(1, round(choice.share * len(splits))) if choice.share else 0
        rng = np.random.default_rng(project.seed_for(0, split))
        # Cases that have trained so far are taken only if the new ones are too few.
        for is_new in (True, False):
            free = [
                case for case in in_strata if splits[case] == "training" and (case not in before.assigned) == is_new
            ]
            splits |= dict.fromkeys(_evenly(free, wanted - Counter(splits.values())[split], rng), split)
    counts = Counter(splits.values())
    if any(c.share and not counts[split] for split, c in choices.items()) or (
        0 < sum(shares) < 1 and not counts["training"]
    ):
        raise InvalidInput(
            f"Project {project.name!r} has {len(splits)} cases, too few to hold those out and train on the rest. Add "
            "more, or give one set a share of 0."
        )
    assign(connection, project.id, splits)
    projects.update(connection, project.id, cases_by=cases_by)
    after = Cases(connection, project.id)
    if after.assigned != before.assigned:
        projects.touch_split(connection, project.id)
    complete = [key for key, each in fields.standing(connection, project.id).items() if each.state == "complete"]
    answered = (patch.image_id for patch in [*labels.read(connection, project.id).agreed, *complete])
    return sum(before.split(image_id) == "training" != after.split(image_id) for image_id in answered)


def release(connection: sa.Connection, project: Project) -> None:
    connection.execute(schema.cases.delete().filter_by(project_id=project.id))
    projects.update(connection, project.id, cases_by="")
    projects.touch_pool(connection, project.id)


def _slides(connection: sa.Connection, project: Project, cases_by: str) -> list[_Slide]:
    """The pool's, and those of the manifest's patients that have yet to be added."""
    rows, pooled, slides = manifest.read(connection, project.id), images.every(connection, project.id), []
    for image in pooled:
        patient = row.patient if (row := rows.get(image.row_key)) else ""
        if not patient and cases_by == "patient":
            raise InvalidInput(
                f"{image.source} has no patient, so its patient's other slides could end up on the other side. Give "
                "every image a patient in a manifest; or, if each is of another patient, pass slides_are_cases=True "
                "(--slides-are-cases)."
            )
        case = case_key(image.file.id, patient)
        slides.append(_Slide(case, case if patient else image.row_key or PurePath(image.source).name, row, True))
    added = {image.row_key for image in pooled}
    waiting = ((case_key("", row.patient), row) for key, row in rows.items() if row.patient and key not in added)
    slides += [_Slide(case, case, row, False) for case, row in waiting]
    if not slides:
        raise InvalidInput(f"Project {project.name!r} has no cases to hold out. Add images, or a manifest, first.")
    return slides


def _named(slides: Sequence[_Slide], choice: Choice, splits: Mapping[str, Split], split: Split) -> set[str]:
    (cells,) = columns.chosen([slide.row for slide in slides], [choice.column], ()).values()
    present, wanted = [case_key("", cell) for cell in cells], {case_key("", value): value for value in choice.values}
    known = set(present)
    if missing := [value for key, value in wanted.items() if key not in known] if wanted else [""]:
        some = ", ".join(sorted(set(cells) - {""})[:10])
        raise InvalidInput(f"No slide has the {choice.column} {missing[0]!r}. The manifest has, among others: {some}.")
    found = {slide.case for slide, cell in zip(slides, present, strict=True) if cell in wanted}
    if any(splits[case] not in ("training", split) for case in found):
        raise InvalidInput(
            f"A case with that {choice.column} is in the other held-out set, and cannot be in the {split} set too. "
            "Choose others, or release all cases and begin again."
        )
    return found


def _in_strata(project: Project, slides: Sequence[_Slide], stratify: Sequence[str] | None) -> list[str]:
    """The cases, with like ones together and otherwise at random, so that every n-th is a stratified sample."""
    found = columns.chosen([slide.row for slide in slides], stratify, ("label", "site")).values()
    by_case: dict[str, list[int]] = defaultdict(list)
    for position, slide in enumerate(slides):
        by_case[slide.case].append(position)

    def place(case: str) -> tuple[object, ...]:
        own = by_case[case]
        strata = [sorted({_natural(cells[position]) for position in own}) for cells in found]
        return any(slides[position].is_pooled for position in own), strata, digest(project.seed, slides[own[0]].name)

    return sorted(by_case, key=place)


def _natural(cell: str) -> str:
    """So that an age of 9 comes before one of 10."""
    return re.sub(r"(?<![.,0-9])[0-9]+", lambda number: number[0].zfill(12), cell)


def _evenly(cases: Sequence[str], count: int, rng: np.random.Generator) -> list[str]:
    count, start = min(count, len(cases)), rng.random()
    return [cases[int((start + step) * len(cases) / count)] for step in range(count)]
