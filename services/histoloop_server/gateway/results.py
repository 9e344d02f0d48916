"""The routes by which an owner holds cases out, judges models and freezes them."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Body
from fastapi.responses import FileResponse

from histoloop.exchange.table_writer import write_table
from histoloop.job import PredictJob
from histoloop.model_card import ModelCard
from histoloop.reports import advice, card, evaluation, summaries
from histoloop.reports.rendering import Section
from histoloop_server.gateway.access import Owner
from histoloop_server.gateway.downloads import download
from histoloop_server.gateway.places import Json

router = APIRouter()
Text = Annotated[str, Body()]
Name = Annotated[str, Body(embed=True)]
Share = Annotated[float, Body()]


@router.post("/hold-out")
def hold_out(
    owner: Owner, test: Share, validation: Share, stratify: list[str], slides_are_cases: Annotated[bool, Body()]
) -> Json:
    before = owner.project.status().answered
    owner.project.study.hold_out(test, validation, stratify=stratify or None, slides_are_cases=slides_are_cases)
    return {"set_aside": max(0, before - owner.project.status().answered)}


@router.get("/advice")
def stopping_advice(owner: Owner) -> Json:
    found = owner.project.study.advice()
    return {"verdict": asdict(next(advice.sections(found))), "curve": [*map(asdict, found.curve)]}


@router.post("/evaluations")
def evaluate(owner: Owner, model: Name) -> list[Json]:
    """The draft on the validation sample, or a frozen model on the test sample."""
    project = owner.project
    return _sent(evaluation.sections(project.model(model).evaluate() if model else project.study.evaluate()))


@router.get("/models")
def models(owner: Owner) -> list[Json]:
    return [_listed(model.card(), owner.project.name) for model in owner.project.models()]


@router.post("/models")
def freeze(owner: Owner, name: Text, description: Text = "") -> None:
    owner.project.freeze(name, description=description)


@router.post("/cards")
def model_card(owner: Owner, model: Name) -> list[Json]:
    return _sent(card.sections(owner.project.model(model).card()))


@router.post("/summaries")
def slide_results(owner: Owner, model: Name) -> list[Json]:
    job = _predicted(owner, model)
    return _sent(summaries.sections(job.slides(), job.cases(), job.status().warning))


@router.post("/model-files")
def model_file(
    owner: Owner, model: Text, what: Annotated[Literal["card", "onnx", "archive", "slides", "cases"], Body()]
) -> FileResponse:
    def write(folder: Path) -> Path:
        if what in ("slides", "cases"):
            job = _predicted(owner, model)
            return write_table([job.slides() if what == "slides" else job.cases()], folder / f"{what}.csv", "csv")
        frozen = owner.project.model(model)
        return {"card": frozen.save_card, "onnx": frozen.export_onnx, "archive": frozen.save}[what](
            folder / ("card.html" if what == "card" else what)
        )

    return download(write)


def _predicted(owner: Owner, model: str) -> PredictJob:
    (job := (owner.project.model(model) if model else owner.project).predict()).finish(progress=False)
    return job


def _listed(facts: ModelCard, project: str) -> Json:
    tested = next((each for each in facts.evaluations if (each.split, each.project) == ("test", project)), None)
    return {
        "name": facts.name,
        "frozen_at": facts.frozen_at[:10],
        "labels": sum(facts.data.labels.values()),
        "tested": evaluation.figure(tested["balanced_accuracy"]) if tested else "",
    }


def _sent(sections: Iterable[Section]) -> list[Json]:
    return [*map(asdict, sections)]
