"""The routes that show slides and the pool."""

from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse

from histoloop.client import Reader
from histoloop.errors import UnreadableFile
from histoloop_server.gateway.access import AnyReader
from histoloop_server.gateway.places import Json, placed

if TYPE_CHECKING:
    import pyarrow as pa

router = APIRouter()
_MOST_LISTED = 500
_SIMILAR = 24


@router.get("/patches/{patch_id}")
def patch(reader: AnyReader, patch_id: str) -> Response:
    try:
        return Response(reader.project.pictures.patches([patch_id])[0], media_type="image/png")
    except UnreadableFile:
        # The cause names the file, which may give its class away.
        raise UnreadableFile("Its file has moved or changed. The project's owner can add it again.") from None


@router.get("/patches/{patch_id}/similar")
def similar(
    reader: AnyReader, patch_id: str, shown: Annotated[int, Query(ge=0, le=5000)] = 0, below: float = 2
) -> Json:
    """Only those that nobody has answered, as many are answered here at a stroke. `next` asks for those after them."""
    nearest = reader.project.similar(patch_id, shown + _SIMILAR, fresh=False, unanswered=True)
    found = [each for each in nearest if each.scores["similarity"] < below][:_SIMILAR]
    following = {"shown": shown + len(found), "below": found[-1].scores["similarity"] if found else below}
    return {"patches": placed(reader.project, ({"id": each.id} for each in found)), "next": urlencode(following)}


@router.get("/images/{image_id}/region")
def region(reader: AnyReader, image_id: str, x: int, y: int, w: int, h: int, across: int, down: int) -> Response:
    return Response(reader.project.pictures.region(image_id, (x, y, w, h), (across, down)), media_type="image/jpeg")


@router.get("/images")
def images(reader: AnyReader) -> Json:
    ranking = reader.project.insight.image_ranking()
    rows = ranking.slice(0, _MOST_LISTED).to_pylist()
    listed = ({"id": row.pop("image_id"), "name": PurePath(row.pop("source")).name, **row} for row in rows)
    return {"total": ranking.num_rows, "images": placed(reader.project, listed)}


@router.get("/images/{image_id}/scores")
def scores(reader: AnyReader, image_id: str) -> JSONResponse:
    table = reader.project.insight.scores(image_id)
    places = {name: table[name].to_pylist() for name in ("x", "y")}
    return JSONResponse({"first": table["id"][0].as_py(), **places, **_layers(reader, table)})


@router.get("/map")
def embedding_map(reader: AnyReader) -> JSONResponse:
    table = reader.project.insight.embedding_map()
    places = {"ids": table["id"].to_pylist(), "x": table["map_x"].to_pylist(), "y": table["map_y"].to_pylist()}
    return JSONResponse(places | _layers(reader, table))


def _layers(reader: Reader, table: "pa.Table") -> Json:
    """A column for each, in which a class is its position or −1; and the reader's own answers about these patches."""
    ids, rows = set(table["id"].to_pylist()), reader.project.labels(own=True).to_pylist()
    own = {row["id"]: row["label"] for row in rows if row["id"] in ids}
    position = {name[2:]: i for i, name in enumerate(name for name in table.column_names if name.startswith("p_"))}
    scores = {name: table[name].to_numpy() for name in ("outlier", "acquisition")}
    scores["uncertainty"] = table["epistemic"].to_numpy() + table["aleatoric"].to_numpy()
    classes = [position.get(label, -1) for label in table["label"].to_pylist()]
    return {
        "answers": own,
        "classes": classes,
        **{name: values.astype(float).round(4).tolist() for name, values in scores.items()},
    }
