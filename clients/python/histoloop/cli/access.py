"""List, give or end tokens and groups' roles, or read the audit log."""

import argparse
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from histoloop.cli import options
from histoloop.errors import InvalidInput

_ACTIONS = ("list", "token", "group", "revoke", "revoke-group", "audit")
_EVENTS_SHOWN = 50


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=_ACTIONS, default=_ACTIONS[0], help="default: %(default)s")
    parser.add_argument("name", nargs="?", metavar="NAME", help="of the token's holder, or of the group")
    parser.add_argument("--role", choices=["viewer", "annotator", "admin"], help="for token and group")
    parser.add_argument("--days", type=float, default=90, help="that a token lasts (default: %(default)s)")
    parser.add_argument("--since", type=datetime.fromisoformat, metavar="YYYY-MM-DD", help="for audit")
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="for audit: all of it")
    (scope := parser.add_mutually_exclusive_group()).add_argument("--all-projects", action="store_true")
    scope.add_argument("--project", metavar="NAME", help="needed when the workspace has several")


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import open_project, open_workspace
    from histoloop.exchange.table_writer import write_table

    action, name = arguments.action, arguments.name
    if (action not in ("list", "audit") and not name) or (action in ("token", "group") and not arguments.role):
        raise InvalidInput(f"Say more: histoloop access {action} NAME{'' if 'revoke' in action else ' --role ROLE'}")
    with open_workspace(arguments) as client:
        access = client.access if arguments.all_projects else open_project(client, arguments).access
        if action == "token":
            return options.Report(
                token := access.create_token(name, arguments.role, days=arguments.days), {"token": token}
            )
        if action == "audit" and arguments.out:
            return options.Report(
                f"Wrote {write_table([access.audit(arguments.since)], arguments.out, 'csv')}",
                {"files": [arguments.out]},
            )
        if action == "audit":
            events = access.audit(arguments.since).to_pylist()
            lines = [
                f"{e['time']:%Y-%m-%d %H:%M:%S}  {e['who']}  {e['project']}  "
                f"{e['action'] if e['allowed'] else 'REFUSED'}  {e['method']}"
                for e in events[-_EVENTS_SHOWN:]
            ]
            return options.Report("\n".join(lines) or "Nothing yet.", events)
        if action == "group":
            access.grant_group(name, arguments.role)
        elif action != "list":
            access.revoke(name, group=action == "revoke-group")
        grants = access.grants()
    lines = [
        "  ".join(["group" if g.is_group else "token", g.name, g.role, g.project or "all projects", g.expires_at[:10]])
        for g in grants
    ]
    return options.Report("\n".join(lines) or "No token or group has a role.", [*map(asdict, grants)])
