"""Say what is installed, which device is really in use, and what to fix."""

import argparse
import platform
import shutil
import sys

from histoloop.cli import options
from histoloop.errors import Error
from histoloop.version import __version__

WORKSPACE = options.SCRATCH_WORKSPACE

_PACKAGES = (
    "grpcio",
    "dbos",
    "openslide-python",
    "openslide-bin",
    "torch",
    "torchvision",
    "timm",
    "transformers",
)
_RIVALS = (("onnxruntime", "onnxruntime-gpu"), ("faiss-cpu", "faiss-gpu"))


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options of its own."""


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import open_scratch
    from histoloop.transport.embedded import INSTALL_ADVICE, has_services

    versions = {name: _version(name) for name in (*_PACKAGES, *_RIVALS[0], *_RIVALS[1])}
    problems = [
        f"{' and '.join(pair)} overwrite each other. Uninstall both, then install one."
        for pair in _RIVALS
        if all(versions[name] for name in pair)
    ]
    devices = {}
    if "://" in (arguments.workspace or "") or has_services():
        try:
            with open_scratch(arguments) as client:
                workers = client.workers()
            devices = {worker.service: worker.device for worker in workers if worker.device}
            problems += [worker.problem for worker in workers if worker.problem]
        except Error as error:
            problems.append(str(error))
    else:
        problems.append(f"Only the client is installed, which is enough for a server's URL alone. {INSTALL_ADVICE}")
    if "://" not in (arguments.workspace or "") and devices:
        problems += _local_problems(versions, devices)

    installed = {name: version for name, version in versions.items() if version}
    lines = [f"histoloop {__version__}, Python {platform.python_version()} at {sys.executable}"]
    lines += [f"  {name:<18}{version}" for name, version in installed.items()]
    lines += [f"The {service} service computes on: {device}" for service, device in devices.items()]
    lines += [f"To fix: {problem}" for problem in problems] or ["Nothing to fix."]
    data = {"version": __version__, "packages": installed, "devices": devices, "problems": problems}
    return options.Report("\n".join(lines), data, ok=not problems)


def _local_problems(versions: dict[str, str | None], devices: dict[str, str]) -> list[str]:
    import subprocess

    problems = []
    # In another process, as a torchvision that was built for another torch can crash.
    trial = subprocess.run([sys.executable, "-P", "-c", "import timm"], capture_output=True, text=True, check=False)
    if trial.returncode:
        cause = "".join(trial.stderr.strip().splitlines()[-1:])
        problems.append(f"timm does not load ({cause}). Reinstall torch and torchvision together, in one pip command.")
    if devices.get("features") == "cpu" and versions["onnxruntime-gpu"]:
        problems.append("onnxruntime-gpu is installed but fell back to the CPU. Check the driver with nvidia-smi.")
    elif devices.get("features") == "cpu" and _lists_a_gpu():
        problems.append('This machine has a GPU that is not used. Install histoloop\'s "gpu" extra in place of "cpu".')
    return problems


def _lists_a_gpu() -> bool:
    import subprocess

    tool = shutil.which("nvidia-smi")
    return tool is not None and b"GPU 0" in subprocess.run([tool, "-L"], capture_output=True, check=False).stdout


def _version(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
