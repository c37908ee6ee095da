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
