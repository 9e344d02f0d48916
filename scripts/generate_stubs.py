"""Generate the Python stubs from the protos, or with --check fail if the committed ones are stale."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STUBS = Path("histoloop/v1")


def generate(out: Path) -> None:
    protos = sorted(str(path.relative_to(ROOT)) for path in (ROOT / "protos").rglob("*.proto"))
    services = [proto for proto in protos if "\nservice " in (ROOT / proto).read_text()]
    plugins = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for flags, files in (
        ([f"--python_out={out}", f"--mypy_out=quiet:{out}"], protos),
        ([f"--grpc_python_out={out}", f"--mypy_grpc_out=quiet,only_sync:{out}"], services),
    ):
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "-Iprotos"]
        subprocess.run([*protoc, *flags, *files], cwd=ROOT, env=plugins, check=True)


def contents(root: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in (root / STUBS).glob("*_pb2*")}


def main() -> None:
    client = ROOT / "clients/python"
    if "--check" not in sys.argv:
        for stub in (client / STUBS).glob("*_pb2*"):
            stub.unlink()
        generate(client)
        return
    with tempfile.TemporaryDirectory() as fresh:
        generate(Path(fresh))
        if contents(Path(fresh)) != contents(client):
            sys.exit("The generated stubs do not match the protos. Run `make protos` and commit the result.")


if __name__ == "__main__":
    main()
