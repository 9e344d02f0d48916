"""A frozen model as one ONNX file, joined from the graphs that the workers write."""

import json

import onnx

from histoloop.model_card import DISCLAIMER
from histoloop.version import __version__
from histoloop_server import graphs
from histoloop_server.orchestrator.frozen.records import Frozen
from histoloop_server.orchestrator.workspace import Workspace


def write(workspace: Workspace, frozen: Frozen, key: str) -> None:
    predictor, card, project = frozen.predictor, frozen.card, frozen.predictor.project
    keys, outputs = [f"{key}.head"], ["probabilities", "epistemic", "aleatoric"]
    facts = {name: str(getattr(card, name)) for name in ("name", "id", "patch_size", "mpp", "least_confidence")}
    facts |= {
        "classes": json.dumps(card.classes),
        "encoder": card.encoder.name,
        "encoder_licence": card.encoder.licence,
    }
    if not predictor.classifier:
        keys, outputs = [f"{key}.encoder", f"{key}.space", *keys], [*outputs, "strangeness"]
        facts["unusual_above"] = str(predictor.limits(workspace)[0])
        workspace.features.export_encoder(project.cut.encoder_id, keys[0])
        workspace.outliers.export_space(predictor.model.space_key, predictor.familiarity_key, keys[1])
    recipe = project.learning.classifier
    classifier = predictor.classifier.reference(vars(recipe)) if predictor.classifier and recipe else None
    workspace.inference.export_head(predictor.model.key("head"), len(project.classes), classifier, keys[-1])
    model = graphs.joined([onnx.load_from_string(workspace.store.read(each)) for each in keys], outputs)
    model.producer_name, model.producer_version, model.doc_string = "histoloop", __version__, DISCLAIMER
    onnx.helper.set_model_props(model, facts)
    workspace.store.write(key, model.SerializeToString())
