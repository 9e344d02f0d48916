"""A frozen model: it has a name, and predicts the same for ever."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from histoloop.errors import InvalidInput, NotFound
from histoloop.evaluation import Evaluation
from histoloop.job import PredictJob, predict
from histoloop.model_card import ModelCard
from histoloop.replacing import replacing
from histoloop.reports import card, rendering
from histoloop.study import evaluate
from histoloop.transport import messages
from histoloop.transport.connection import Connection, new_id
from histoloop.transport.link import LONG_TIMEOUT_S
from histoloop.transport.mirroring import mirrored
from histoloop.v1 import models_pb2 as pb

CARD_SUFFIXES = (".html", ".md", ".json")


class Model:
    """Made by `Project.freeze`, `Project.model` or `Client.import_model`.

    Attributes:
        project: The name of the project that holds it.
        id: A hash of all that its predictions depend on, the same in every workspace.
    """

    def __init__(self, connection: Connection, project: str, model: pb.ModelCard) -> None:
        self._connection, self.project = connection, project
        self.name, self.id, self.classes = model.name, model.id, list(model.classes)

    def __repr__(self) -> str:
        return f"<histoloop model {self.name!r}>"

    def predict(self, paths: messages.Paths | None = None, *, mpp: float | None = None) -> PredictJob:
        """As `Project.predict`."""
        return predict(self._connection, self.project, self.card().name, paths, mpp)

    def evaluate(self, split: str = "test", *, by: Sequence[str] | None = None) -> Evaluation:
        """On the project's "test" or "validation" sample. The card keeps the latest of each.

        `by` is as in `Study.evaluate`.
        """
        return evaluate(self._connection, self.project, self.card().name, split, by)

    def card(self) -> ModelCard:
        request = pb.ListModelsRequest(project=self.project, model=self.name)
        found = mirrored(ModelCard, self._connection.call(lambda api: api.ListModels, request).models[0])
        if found.id != self.id:
            raise NotFound(
                f"The name {self.name} is now that of model {found.id}, not of {self.id}. Ask the project for it again."
            )
        return found

    def save_card(self, path: messages.PathLike) -> Path:
        """As HTML, Markdown or JSON, whichever the file's name says."""
        with messages.arguments_of("save_card"):
            suffix = (target := Path(path)).suffix.lower()
        if suffix not in CARD_SUFFIXES:
            raise InvalidInput(f"{target} cannot be a model card. End its name in one of: {', '.join(CARD_SUFFIXES)}.")
        facts, render = self.card(), rendering.as_html if suffix == ".html" else rendering.as_markdown
        text = json.dumps(asdict(facts), indent=2) if suffix == ".json" else render(list(card.sections(facts)))
        with replacing(target) as partial:
            partial.write_text(text, "utf-8")
        return target

    def export_onnx(self, path: messages.PathLike) -> Path:
        """One file, from `pixels` to `probabilities` and uncertainties, that needs only ONNX Runtime."""
        return self._download("onnx", path)

    def save(self, path: messages.PathLike) -> Path:
        """An archive of the model, its encoder and its card, for `Client.import_model` in another workspace."""
        return self._download("archive", path)

    def delete(self) -> None:
        request = pb.DeleteModelRequest(request_id=new_id(), project=self.project, model=self.card().name)
        self._connection.call(lambda api: api.DeleteModel, request)

    def _download(self, kind: str, path: messages.PathLike) -> Path:
        with messages.arguments_of("save"):
            request, target = (
                pb.ReadModelFileRequest(project=self.project, model=self.card().name, format=kind),
                Path(path),
            )
        with replacing(target) as partial, partial.open("wb") as file:
            for page in self._connection.pages(lambda api: api.ReadModelFile, request, LONG_TIMEOUT_S):
                file.write(page.content)
        return target
