"""Refusals that are the user's to read. Each carries the HTTP status that it is served with."""


class PawError(Exception):
    status = 500


class Invalid(PawError):
    status = 422


class Forbidden(PawError):
    status = 403


class NotFound(PawError):
    status = 404


class Conflict(PawError):
    status = 409


class TooLarge(PawError):
    status = 413


class TooMany(PawError):
    status = 429


class Unavailable(PawError):
    status = 503


class StorageError(PawError):
    """The disk took nothing of what was asked, and what it held is unchanged."""

    status = 507


def cause_of(error: BaseException) -> str:
    """The deepest words in a chain. The errors that wrap a bad certificate have none."""
    said, link = type(error).__name__, error
    for _ in range(10):
        while isinstance(link, ExceptionGroup):
            link = link.exceptions[0]
        said = str(link) or said
        if (inner := link.__cause__ or link.__context__) is None or not isinstance(
            inner, Exception
        ):
            break
        link = inner
    return said
