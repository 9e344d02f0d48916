"""Create or resume a project, add images to it, and open the labelling page."""

import argparse
import contextlib
import json
import os
import secrets
import sys
from collections.abc import Callable, Iterator

from histoloop.cli import add, options
from histoloop.errors import Error, JobFailed, SetupError

LOGIN_VARIABLE = "HISTOLOOP_FIRST_LOGIN"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="none to go on with the images that it has")
    add.add_arguments(parser)
    parser.add_argument("--annotator", metavar="NAME", help="your name (default: owner, or your token's)")
    parser.add_argument("--port", type=options.port, default=0, help="default: the first free one from 8642")
    parser.add_argument("--no-browser", action="store_true", help="only print the link")


def run(arguments: argparse.Namespace) -> options.Report:
    import webbrowser

    from histoloop.cli.opening import finish, open_workspace
    from histoloop.transport.embedded import check_services

    check_services()
    with open_workspace(arguments, create=bool(arguments.classes)) as client, contextlib.ExitStack() as running:
        project = add.open_or_create(client, arguments)
        token, code = project.readers.invite(client.annotator, owner=True), secrets.token_urlsafe(32)
        address, wait = running.enter_context(_gateway(arguments, f"{code} {token}"))
        job = add.start(project, arguments) if arguments.paths else None
        link = f"{address}/#token={token}"
        print(json.dumps({"link": link}) if arguments.json else f"Label at {link}\nCtrl-C stops the page.", flush=True)
        if not arguments.no_browser:
            # Other users can read a program's arguments, so the browser gets a code that works only once.
            webbrowser.open(f"{address}/#code={code}")
        with contextlib.suppress(KeyboardInterrupt):
            try:
                if job:
                    finish(job)
            except JobFailed as error:
                if not project.status().patches:
                    raise
                print(f"warning: {error}", file=sys.stderr)
            wait()
            raise Error("The page's server has stopped. Every saved answer is kept; run the command again.")
        kind = "saved fields" if project.is_about_cells else "answers"
        answered = len(project.cells.effort()) if project.is_about_cells else project.status().answered
    return options.Report(f"Project {project.name!r} has {answered:,} {kind}.", {"answered": answered})


@contextlib.contextmanager
def _gateway(arguments: argparse.Namespace, login: str) -> Iterator[tuple[str, Callable[[], int]]]:
    """Its address, and a function that waits for it to end."""
    import subprocess

    from histoloop.transport.embedded import SERVER_COMMAND

    workspace = arguments.workspace or options.DEFAULT_WORKSPACE
    command = [
        *SERVER_COMMAND,
        "gateway",
        "--workspace",
        workspace,
        "--port",
        str(arguments.port),
        "--embedded",
    ]
    environment = os.environ | {LOGIN_VARIABLE: login}
    # In a session of its own, so that Ctrl-C reaches only this process, which then closes the pipe.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment, start_new_session=True
    ) as process:
        assert process.stdout is not None
        if not (address := process.stdout.readline().strip()):
            raise SetupError("The page's server did not start, for the reason above.")
        yield address, process.wait
