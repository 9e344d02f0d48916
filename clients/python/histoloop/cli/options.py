"""The options and the kind of result that subcommands share."""

import argparse
from typing import Any, NamedTuple

DEFAULT_WORKSPACE = "./histoloop-workspace"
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


def add_project(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", metavar="NAME", help="needed when the workspace has several")


def add_slide_scale(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--slide-mpp",
        type=float,
        metavar="MPP",
        help="µm per pixel of a file that is named, and of those files in a folder that state none",
    )


def add_cut(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoder", help="a timm or Hugging Face name, a model's folder or an ONNX file")
    parser.add_argument("--precision", choices=["fp32", "int8"], help="of the encoder (default: fp32)")
    parser.add_argument("--patch-size", type=positive, metavar="PX", help="of slides' patches (default: 224)")
    parser.add_argument("--mpp", type=float, help="µm per pixel that slides are resampled to (default: 0.5)")


def cut(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments for what `add_cut` parsed."""
    from histoloop.records import Encoder

    encoder = Encoder(arguments.encoder or "default", arguments.precision)
    return {"encoder": encoder, "patch_size": arguments.patch_size, "mpp": arguments.mpp}
