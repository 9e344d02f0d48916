"""Which files make up an encoder that is given by its path."""

from pathlib import Path


def onnx_files(model: Path) -> list[Path]:
    """An ONNX file, and the weights and preprocessing that lie beside it."""
    return [model, *model.parent.glob(f"{model.stem}*data"), *model.parent.glob("preprocessor_config.json")]
