"""What a call would do, in the terms that the gate judges."""

from msgspec import Struct


class Reads(Struct, frozen=True):
    path: str


class Inspects(Reads, frozen=True):
    """Reads through a program, which sees what a command would, and can change none of it."""

    program: str  # as the owner is told of it


class Writes(Struct, frozen=True):
    path: str


class Runs(Struct, frozen=True):
    """The call's other effects are what the command may do beyond its sandbox."""

    command: str
    cwd: str = "."


class Connects(Struct, frozen=True):
    host: str
    port: int
    url: str = ""
    vouched: bool = False  # the URL is the user's or a server's, and not the model's own making
    address: str = ""  # what the host resolved to, once the name has been let through


class Searches(Struct, frozen=True):
    """Sends a query to the search service that the owner configured."""

    query: str


class Recalls(Struct, frozen=True):
    """Reads what its audience has said before, or the agent's notes."""

    query: str
    notes: str = ""  # their place in the work folder


class Remembers(Struct, frozen=True):
    """Changes the agent's notes."""

    change: str
    notes: str


class Invokes(Struct, frozen=True):
    """Calls a tool of a driver, which may do anything."""

    arguments: str
    definition: str  # a digest of what the tool says of itself
    changed: bool = False  # since the owner last let it be called
    vetted: bool = False  # paw knows the tool: only the call's other effects need leave


class Configures(Struct, frozen=True):
    key: str


class Schedules(Struct, frozen=True):
    """Changes what the agent does unattended."""

    change: str
    grants: bool = False  # the job would have leave of its own


Effect = (
    Reads
    | Writes
    | Runs
    | Connects
    | Searches
    | Recalls
    | Remembers
    | Invokes
    | Configures
    | Schedules
)


def changes_nothing(effects: tuple[Effect, ...]) -> bool:
    return all(isinstance(effect, Reads | Connects | Searches | Recalls) for effect in effects)
