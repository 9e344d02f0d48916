"""Files that are made for one download."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from fastapi.responses import FileResponse
from starlette.background import BackgroundTask


def download(write: Callable[[Path], Path]) -> FileResponse:
    """`write` is given a folder, which is deleted afterwards, and gives the file."""
    folder = Path(tempfile.mkdtemp())
    try:
        file = write(folder)
    except BaseException:
        shutil.rmtree(folder)
        raise
    return FileResponse(file, filename=file.name, background=BackgroundTask(shutil.rmtree, folder))
