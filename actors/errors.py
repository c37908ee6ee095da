"""The ways in which a send or an ask can fail."""


class AskError(Exception):
    """A message was not answered."""


class NotDelivered(AskError):
    """The actor never saw the message, so sending it again is safe."""


class MailboxFull(NotDelivered):
    """There was no room for the message."""


class Deadlock(NotDelivered):
    """Waiting would have closed a loop of actors that wait for each other."""


class OutcomeUnknown(AskError):
    """The actor took the message and gave no answer. It may have acted on it."""


def unwrap(error: Exception) -> Exception:
    """Strip the groups that nurseries put around a lone exception."""
    while isinstance(error, ExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error
