"""Runs a piece of upkeep, which works on the database and the store themselves and not through a server."""

import argparse

from histoloop.cli import options
from histoloop.errors import Error, InvalidInput


def run_upkeep(action: str, arguments: argparse.Namespace) -> options.Report:
    from histoloop.transport.embedded import SERVER_COMMAND, check_services

    check_services()
    if "://" in (workspace := arguments.workspace or options.DEFAULT_WORKSPACE):
        raise InvalidInput(
            f"{action} does not go through a server. Run it where HISTOLOOP_DATABASE_URL and HISTOLOOP_S3_URL are set, "
            "such as in the orchestrator's pod, with a scratch folder as its --workspace."
        )
    command = [*SERVER_COMMAND, action, f"--workspace={workspace}"]
    if action != "migrate":
        command += [
            f"--folder={arguments.folder}",
            *{None: [], True: ["--slides"], False: ["--no-slides"]}[arguments.slides],
        ]
    return report_of(command)


def report_of(command: list[str]) -> options.Report:
    """Of one of the server's programs, which prints it as JSON."""
    import json
    import subprocess

    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Error(done.stderr.strip())
    return options.Report(*json.loads(done.stdout))
