"""Parses the command line, runs a subcommand, and prints its result or its error."""

import argparse
import io
import json
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from histoloop.cli import (
    access,
    add,
    advise,
    backup,
    bundle,
    cells,
    doctor,
    embed,
    erase,
    evaluate,
    export,
    hold_out,
    hospital,
    import_,
    label,
    migrate,
    model,
    patients,
    predict,
    quality,
    restore,
    serve,
    simulate,
    status,
)
from histoloop.cli.options import DEFAULT_WORKSPACE
from histoloop.errors import Error, InputWarning
from histoloop.version import __version__

_COMMANDS = (
    label,
    add,
    quality,
    hold_out,
    advise,
    evaluate,
    model,
    predict,
    import_,
    export,
    cells,
    patients,
    status,
    simulate,
    embed,
    serve,
    hospital,
    access,
    erase,
    backup,
    restore,
    migrate,
    bundle,
    doctor,
)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = argparse.Namespace(json=False)
    try:
        arguments = _parser().parse_args(argv)
        with warnings.catch_warnings():
            warnings.simplefilter("default", InputWarning)
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
            report = arguments.run(arguments)
    except (Error, OSError) as error:
        if arguments.json:
            print(json.dumps({"error": str(error)}))
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. Finished work is kept; run the command again to go on.", file=sys.stderr)
        return 130
    print(json.dumps(report.data, indent=2, default=str) if arguments.json else report.text)
    return 0 if report.ok else 1


def command() -> int:
    """The process's entry point. Being terminated cleans up as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    return main()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="histoloop", description="Active learning for digital pathology.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2].rstrip("_").replace("_", "-")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.add_argument(
            "--workspace",
            metavar="FOLDER_OR_URL",
            default=os.environ.get("HISTOLOOP_WORKSPACE"),
            help=f"default: $HISTOLOOP_WORKSPACE, or else {getattr(module, 'WORKSPACE', DEFAULT_WORKSPACE)}",
        )
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        command.set_defaults(run=module.run)
    return parser
