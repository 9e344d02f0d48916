"""From a model's name to its files on this machine."""

from pathlib import Path

import huggingface_hub
from huggingface_hub import errors as hub_errors

from histoloop.errors import AccessDenied, InvalidInput, SetupError

_SETTINGS = ("config.json", "preprocessor_config.json", "README.md")
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")


def fetch(name: str, token: str) -> Path:
    """Download a timm or Hugging Face model's settings and weights, never its code, and give their folder."""
    repository, _, revision = _repository(name).partition("@")
    problems: list[BaseException] = []

    def download(file: str) -> Path | None:
        try:
            return Path(
                huggingface_hub.hf_hub_download(repository, file, revision=revision or None, token=token or None)
            )
        except (hub_errors.HfHubHTTPError, hub_errors.EntryNotFoundError, OSError, ValueError) as error:
            if isinstance(error, hub_errors.GatedRepoError):
                raise AccessDenied(
                    f"The model {name} is gated. Accept its terms at https://huggingface.co/{repository}, then set "
                    "HF_TOKEN or pass histoloop.Encoder(name, token=...)."
                ) from None
            problems.append(error)
            return None

    config = download(_SETTINGS[0])
    weights = config and next(filter(None, map(download, _WEIGHTS)), None)
    if not weights:
        cause = problems[0].__cause__ if isinstance(problems[0], hub_errors.LocalEntryNotFoundError) else problems[0]
        if isinstance(cause, hub_errors.HfHubHTTPError | hub_errors.HFValidationError):
            raise InvalidInput(
                f"Hugging Face has no model {repository} that you may read. Check the name; if the model is "
                "private, set HF_TOKEN or pass histoloop.Encoder(name, token=...)."
            )
        raise SetupError(
            f"The model {name} could not be downloaded: {cause or problems[0]}. Check the network, or give the "
            "path of the model's folder. For a site with no network, see `histoloop bundle`."
        )
    for file in _SETTINGS[1:]:
        download(file)
    if weights.suffix == ".json":
        huggingface_hub.snapshot_download(
            repository, revision=revision or None, token=token or None, allow_patterns="model-*.safetensors"
        )
    return weights.parent


def licence(folder: Path) -> str:
    """As the model card states it."""
    card = folder / "README.md"
    try:
        return str(huggingface_hub.ModelCard.load(card).data.get("license") or "") if card.is_file() else ""
    except ValueError:
        return ""


def _repository(name: str) -> str:
    name = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if "/" in name:
        return name
    import timm

    try:
        settings = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:
        settings = None
    if not (settings and settings.hf_hub_id):
        raise InvalidInput(
            f"timm has no pretrained model {name!r}. Give a name from timm.list_pretrained(), a Hugging Face "
            "name such as facebook/dinov2-small, a model's folder or an ONNX file."
        )
    return str(settings.hf_hub_id)
