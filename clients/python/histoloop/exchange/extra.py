"""The libraries for files, which the light client comes without."""

from collections.abc import Iterator
from contextlib import contextmanager

from histoloop.errors import InvalidInput, SetupError


@contextmanager
def needing_files_extra() -> Iterator[None]:
    """Also makes the operating system's complaints about a file ours."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(f'This needs {error.name}. In a checkout of histoloop, run: pip install ".[files]"') from error
    except OSError as error:
        raise InvalidInput(f"{error}. Check the path, its permissions and the space on its disk.") from error
