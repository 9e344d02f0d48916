"""The options and the kind of result that subcommands share."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

DEFAULT_WORKSPACE = "./histoloop-workspace"
LABEL_FORMATS = ("csv", "parquet", "geojson", "folders")
SCRATCH_WORKSPACE = "a temporary folder"


class Report(NamedTuple):
    text: str
    data: Any
    ok: bool = True


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def port(text: str) -> int:
    if positive(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text} is not a port. Give a number up to 65535")
    return int(text)


def pair(text: str) -> tuple[str, str | None]:
    from histoloop.errors import InvalidInput

    theirs, equals, ours = text.partition("=")
    if not equals:
        raise InvalidInput(f"{text!r} is no mapping. Write THEIRS=OURS, such as CaP=tumour.")
    return theirs, ours.strip() or None


def place_for(stem: Path, kind: str) -> Path:
    """A table is a file, and every other format a folder."""
    return stem.with_suffix(f".{kind}") if kind in ("csv", "parquet") else stem


def add_project(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", metavar="NAME", help="needed when the workspace has several")


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="NAME", help="a frozen model (default: the draft)")


def add_slide_scale(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--slide-mpp",
        type=float,
        metavar="MPP",
        help="µm per pixel of a file that is named, and of those files in a folder that state none",
    )


def add_cut(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoder", help="texture, a timm or Hugging Face name, a model's folder or an ONNX file")
    parser.add_argument("--precision", choices=["fp32", "int8"], help="of the encoder (default: fp32)")
    parser.add_argument("--patch-size", type=positive, metavar="PX", help="of slides' patches (default: 224)")
    parser.add_argument("--mpp", type=float, help="µm per pixel that slides are resampled to (default: 0.5)")


def cut(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments for what `add_cut` parsed."""
    from histoloop.records import Encoder

    encoder = Encoder(arguments.encoder or "default", arguments.precision)
    return {"encoder": encoder, "patch_size": arguments.patch_size, "mpp": arguments.mpp}


def add_settings(parser: argparse.ArgumentParser) -> None:
    add_cut(parser)
    parser.add_argument(
        "--no-quality-control", action="store_true", help="hold no patch back as pen, blur, fold or glass"
    )


def settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments for what `add_settings` parsed."""
    return cut(arguments) | {"quality_control": not arguments.no_quality_control}
