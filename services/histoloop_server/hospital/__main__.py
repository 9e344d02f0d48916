"""Runs the hospital service, or one of its commands. `histoloop hospital` starts this."""

import json
import logging
import os
import signal
import sys
from pathlib import Path

import histoloop
from histoloop.errors import Error
from histoloop_server.hospital import commands, service
from histoloop_server.hospital.site import Site, read
from histoloop_server.observing import logs
from histoloop_server.observing.monitor import Monitor
from histoloop_server.patience import patiently


def main(action: str, path: str, workspace: str, detail: str) -> None:
    os.umask(0o077)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logs.start("hospital", logging.INFO)
    try:
        # So that the file's own paths may be relative to it.
        workspace, file = workspace if "://" in workspace else str(Path(workspace).absolute()), Path(path).absolute()
        os.chdir(file.parent)
        site = read(file)
        if action == "run":
            _run(site, workspace)
        with histoloop.connect(workspace) as client:
            if action == "list":
                report = commands.listing(client, site, bool(detail))
            else:
                report = commands.check(client, site) if action == "check" else commands.retry(client, site, detail)
        print(json.dumps(report))
    except (Error, OSError) as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    except KeyboardInterrupt:
        # All that was acknowledged is on disk. A normal exit would wait for open connections.
        os._exit(0)


def _run(site: Site, workspace: str) -> None:
    def ready() -> None:
        monitor.unready = ""
        print(f"Taking orders on {site.orders.host}:{site.orders.port}.", flush=True)

    (monitor := Monitor()).start()
    with patiently(lambda: histoloop.connect(workspace)) as client:
        service.serve(client, site, ready)


if __name__ == "__main__":
    main(*sys.argv[1:])
