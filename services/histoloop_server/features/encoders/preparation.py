"""From a choice of encoder to a bundle, made once for each machine and kept in the user's cache."""

import hashlib
import json
import logging
import os
import shutil
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock

from histoloop.encoder_files import onnx_files
from histoloop.errors import Error, InvalidInput
from histoloop_server import settings
from histoloop_server.features.encoders import texture
from histoloop_server.features.encoders.bundle import (
    MANIFEST,
    ONNX_MODEL,
    Choice,
    Manifest,
    Preprocessing,
    file_digest,
)
from histoloop_server.features.encoders.runtimes import RUNTIMES, relative_error
from histoloop_server.features.encoders.synthetic import stained_pictures

# Early blocks describe texture and stain; later ones describe ImageNet's objects and cost more.
DEFAULT = Choice(
    "timm/mobilenetv3_large_100.ra_in1k",
    layers=tuple(f"blocks.{stage}.{block}" for stage, depth in enumerate([1, 2, 3, 4]) for block in range(depth)),
)
# Raise this when the same choice would make a different bundle.
_RECIPE = 1
_MODEL_FILES = ("config.json", "preprocessor_config.json", "*.safetensors", "*.index.json", "*.bin", "*.pth")
_WORST_INT8_ERROR = 0.3

_log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return Path(os.environ.get("HISTOLOOP_CACHE") or platformdirs.user_cache_dir("histoloop")) / "encoders"


def prepare(choice: Choice, token: str) -> tuple[Path, Manifest]:
    """Gives the bundle's folder."""
    if choice.name in ("", "default"):
        choice = replace(choice, name=DEFAULT.name, layers=choice.layers or DEFAULT.layers)
    _check(choice)
    key = json.dumps([_RECIPE, asdict(choice), _local_state(Path(choice.name))], sort_keys=True)
    folder = cache_folder() / hashlib.sha256(key.encode()).hexdigest()[:32]
    if (weights := settings.file("WEIGHTS")) and (bundled := weights / "encoders" / folder.name / MANIFEST).is_file():
        return bundled.parent, Manifest.from_json(bundled.read_bytes())
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / MANIFEST).is_file():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                (made := Path(scratch, "bundle")).mkdir()
                (made / MANIFEST).write_bytes(_build(choice, token, made).to_json())
                shutil.rmtree(folder, ignore_errors=True)
                made.rename(folder)
    return folder, Manifest.from_json((folder / MANIFEST).read_bytes())


def _check(choice: Choice) -> None:
    if choice.precision not in ("", "fp32", "int8"):
        raise InvalidInput(f"There is no precision {choice.precision!r}. Choose fp32 or int8.")
    if choice.input_px and not 16 <= choice.input_px <= 2048:
        raise InvalidInput(f"input_px is {choice.input_px}. Give a side from 16 to 2048 pixels.")
    if (choice.mean or choice.std) and not (len(choice.mean) == len(choice.std) == 3 and min(choice.std) > 0):
        raise InvalidInput("Give mean and std together, each as three numbers, with std above zero.")
    path = Path(choice.name)
    if path.is_absolute() and not (path.is_file() or (path / "config.json").is_file()):
        problem = "has no config.json" if path.is_dir() else "does not exist"
        raise InvalidInput(
            f"The encoder {path} {problem}. Give an ONNX file, or a timm or Hugging Face model's folder."
        )


def _local_state(path: Path) -> list[tuple[str, int, int]]:
    """Changes when a local model is saved again."""
    if not path.is_absolute():
        return []
    files = _model_files(path) if path.is_dir() else onnx_files(path)
    return [(file.name, file.stat().st_size, file.stat().st_ctime_ns) for file in files]


def _model_files(folder: Path) -> list[Path]:
    return sorted(file for pattern in _MODEL_FILES for file in folder.glob(pattern))


def _build(choice: Choice, token: str, folder: Path) -> Manifest:
    if choice.name == "texture":
        if choice.precision == "int8" or choice.mean or choice.layers or choice.model_args:
            raise InvalidInput("Of an encoder's settings, texture takes only input_px. Leave the others out.")
        raw = Preprocessing(choice.input_px or texture.INPUT_PX, (), (), dtype="uint8")
        return _sealed(Manifest("texture", "numpy", "fp32", raw, {}), folder)

    from histoloop_server.features.encoders import conversion, hub

    source = Path(choice.name) if Path(choice.name).is_absolute() else hub.fetch(choice.name, token)
    try:
        if source.is_file():
            own, warnings = conversion.copy_onnx(source, folder / ONNX_MODEL, choice)
            manifest = Manifest(source.name, "onnxruntime", "fp32", _overridden(own, choice), {}, "", tuple(warnings))
        else:
            manifest = replace(_from_torch(choice, source, folder), licence=hub.licence(source))
        manifest = _sealed(manifest, folder)
        if choice.precision != "int8":
            return manifest
        if manifest.runtime != "onnxruntime":
            raise InvalidInput("It does not export to ONNX, which int8 needs. Leave the precision out.")
        conversion.quantise(folder / ONNX_MODEL, manifest.preprocessing)
        quantised = _sealed(replace(manifest, precision="int8"), folder)
        if not relative_error(np.array(quantised.reference), np.array(manifest.reference)) < _WORST_INT8_ERROR:
            raise InvalidInput("In int8 its embeddings are no longer the model's own. Leave the precision out.")
    except Exception as error:
        # The model is the user's input, and each library has its own ways to reject one.
        cause = str(error) if isinstance(error, Error) else f"{_first_line(error)} Check the model and its settings."
        raise InvalidInput(f"The encoder {choice.name} cannot be used. {cause}") from error
    return quantised


def _from_torch(choice: Choice, source: Path, folder: Path) -> Manifest:
    import torch

    from histoloop_server.features.encoders.networks import load_network
    from histoloop_server.networks.export import export

    network, own = load_network(source, choice.layers, choice.model_args)
    preprocessing = _overridden(own, choice)
    example = torch.from_numpy(preprocessing(stained_pictures(2, preprocessing.input_px, seed=0)))
    expected = network(example).numpy()
    name = source.name if Path(choice.name).is_absolute() else choice.name
    exported = Manifest(name, "onnxruntime", "fp32", preprocessing, {})
    try:
        export(network, example, folder / ONNX_MODEL)
        if relative_error(np.array(_sealed(exported, folder).reference), expected) < 0.01:
            return exported
    except Exception as error:
        _log.warning("An encoder did not export: %s", _first_line(error))
    for file in folder.iterdir():
        file.unlink()
    for file in _model_files(source):
        shutil.copyfile(file, folder / file.name)
    warning = f"{name} does not export to ONNX, so torch runs it, which is slower on a CPU."
    return replace(exported, runtime="torch", warnings=(warning,), layers=choice.layers, model_args=choice.model_args)


def _overridden(own: Preprocessing, choice: Choice) -> Preprocessing:
    return replace(
        own, input_px=choice.input_px or own.input_px, mean=choice.mean or own.mean, std=choice.std or own.std
    )


def _sealed(manifest: Manifest, folder: Path) -> Manifest:
    """With the hashes of the folder's files, and the embeddings that they give."""
    manifest = replace(manifest, files={file.name: file_digest(file) for file in folder.iterdir()})
    reference = RUNTIMES[manifest.runtime](folder, manifest).reference()
    if reference.ndim != 2 or not np.isfinite(reference).all():
        raise InvalidInput("Its first output must be a finite vector, tokens or a feature map for each picture.")
    return replace(manifest, reference=reference.tolist())


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:400].rstrip('.')}."
