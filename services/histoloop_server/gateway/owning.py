"""The routes that only a project's owner may use."""

import shutil
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Body
from fastapi.responses import FileResponse

from histoloop.errors import InvalidInput
from histoloop_server.gateway.access import Owner
from histoloop_server.gateway.downloads import download
from histoloop_server.gateway.places import Json, placed

router = APIRouter()
Name = Annotated[str, Body(embed=True)]
_MOST_DISPUTES = 200


@router.post("/classes")
def add_class(owner: Owner, name: Name) -> None:
    owner.project.add_class(name)


@router.get("/readers")
def readers(owner: Owner) -> Json:
    own = owner.project.readers
    return {"readers": own.table().to_pylist(), "agreement": own.agreement().to_pylist(), "shares": vars(own.shares())}


@router.post("/invitations")
def invite(owner: Owner, name: Name) -> Json:
    if name == owner.name:
        raise InvalidInput("That is your own name, and answers are kept by name. Give the other reader's.")
    return {"token": owner.project.readers.invite(name)}


@router.post("/revocations")
def revoke(owner: Owner, name: Name) -> None:
    owner.project.readers.revoke(name)


@router.post("/shares")
def shares(owner: Owner, second: Annotated[float, Body()], repeat: Annotated[float, Body()]) -> None:
    owner.project.readers.shares(second=second, repeat=repeat)


@router.get("/disputes")
def disputes(owner: Owner) -> list[Json]:
    by_patch = defaultdict(list)
    for row in owner.project.readers.disputes().to_pylist():
        by_patch[row.pop("id")].append(row)
    return placed(owner.project, [{"id": patch, "answers": own} for patch, own in by_patch.items()][:_MOST_DISPUTES])


@router.post("/exports")
def export(
    owner: Owner,
    what: Annotated[Literal["labels", "consensus", "predictions"], Body()],
    format: Annotated[Literal["csv", "parquet", "geojson", "folders"], Body()],
) -> FileResponse:
    """A table is one file, and every other format a ZIP."""
    is_table = format in ("csv", "parquet")

    def write(folder: Path) -> Path:
        path = folder / (f"{what}.{format}" if is_table else what)
        if what == "predictions":
            (job := owner.project.predict()).finish(progress=False)
            written = job.export(path, format)
        else:
            written = owner.project.export_labels(path, format, consensus=what == "consensus")
        if not written:
            raise InvalidInput("There is nothing to export yet. Label some patches first.")
        return path if is_table else Path(shutil.make_archive(str(path), "zip", path))

    return download(write)
