"""Everything that histoloop raises or warns of. A message names the thing, the cause and the way out."""


class Error(Exception):
    """The base of every histoloop error."""


class InvalidInput(Error):
    """An argument, or the content of a file, is not acceptable."""


class UnreadableFile(Error):
    """An image cannot be read, or is no longer the file that was added."""


class NotFound(Error):
    """A project, job or patch does not exist."""


class AlreadyExists(Error):
    """A name is taken."""


class AccessDenied(Error):
    """A token is missing or wrong."""


class Forbidden(AccessDenied):
    """The caller is known, and lacks the role for this."""


class SetupError(Error):
    """Something that the work needs is not installed, does not start, or does not fit this version."""


class Unavailable(Error):
    """A server stopped answering. The call may be repeated."""


class Outage(Unavailable):
    """The server answers, but its database, its store or its workers do not. The call may be repeated."""


class StorageFull(Error):
    """A disk has no room. What was acknowledged is safe."""


class Timeout(Error):
    """A call or a wait ran out of time. Work on the server may go on."""


class JobFailed(Error):
    """A job was cancelled, or none of its inputs succeeded."""


class InputWarning(UserWarning):
    """Some inputs were left out or needed an assumption; the rest of the work went on."""
