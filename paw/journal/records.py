"""What the journal holds. These structs are a stored format: see `schema.MIGRATIONS`."""

from typing import Literal

from msgspec import Struct

OWNER = "owner"  # the audience of whoever holds the API's token


class Stored(Struct, frozen=True, omit_defaults=True, tag_field="kind", tag=str.lower):
    pass


class Text(Stored, frozen=True):
    text: str


class Image(Stored, frozen=True):
    url: str  # a data URL, or one that the provider fetches


class File(Stored, frozen=True):
    path: str
    name: str


Part = Text | Image | File


class Earlier(Struct, frozen=True):
    """A message of a history that the client keeps."""

    role: Literal["system", "user", "assistant"]
    parts: tuple[Part, ...]


class Said(Stored, frozen=True):
    """A message from a person. It opens a turn, or joins the one that is running."""

    id: str
    parts: tuple[Part, ...]
    local_time: str
    command: bool = False  # a slash command, which the model never sees
    model: str | None = None  # for this turn only
    before: tuple[Earlier, ...] = ()

    @property
    def text(self) -> str:
        return text_of(self.parts)


class Notice(Stored, frozen=True):
    """Something that paw tells the model."""

    text: str


class Epoch(Stored, frozen=True):
    """From here on each prompt extends the one before. Turns before `since` are left out."""

    since: int
    model: str = ""
    digest: str = ""  # of the system prompt and the offered tools


class Call(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    arguments: str  # as the model wrote them, valid JSON or not
    opaque: str = ""  # a JSON object of fields that the provider wants back


class Usage(Struct, frozen=True, omit_defaults=True):
    input: int = 0
    output: int = 0
    cached: int = 0


class Replied(Stored, frozen=True):
    """One attempt at a step of the model."""

    text: str = ""
    reasoning: str | None = None  # empty is not the same as absent, to some providers
    reasoning_field: str = "reasoning_content"
    calls: tuple[Call, ...] = ()
    model: str = ""
    window: int = 0
    usage: Usage = Usage()
    # "cut" by a stop or a failure; "retried" in its place; "lost" to a restart
    status: Literal["whole", "cut", "retried", "lost"] = "whole"
    pieces: tuple[int, ...] = ()  # lengths as streamed, negative for reasoning, for exact replay


class Started(Stored, frozen=True):
    """A call that can change something is about to run."""

    call: str


CallState = Literal["success", "error", "denied", "interrupted"]


class Returned(Stored, frozen=True):
    call: str
    output: str
    state: CallState = "success"
    images: tuple[Image, ...] = ()  # for the model
    files: tuple[File, ...] = ()  # for the user


class Answered(Stored, frozen=True):
    """paw's own answer, from a command or a hook."""

    text: str


class ModelChosen(Stored, frozen=True):
    model: str | None = None


class Resumed(Stored, frozen=True):
    pass


class Closed(Stored, frozen=True):
    """The outcome of a turn. Every turn gets exactly one."""

    status: Literal["completed", "cancelled", "failed"] = "completed"
    code: str = ""
    message: str = ""


Event = (
    Said | Notice | Epoch | Replied | Started | Returned | Answered | ModelChosen | Resumed | Closed
)


class Record(Struct, frozen=True):
    seq: int  # counts from 1 in each chat
    parent: int  # the record that this one follows; 0 for the first
    turn: int  # the `seq` of the message that opened its turn
    sender: str  # on whose behalf it happened
    audience: str  # who may see it
    at: float
    event: Event


class Waiting(Struct, frozen=True):
    """A message that has been accepted, and that no turn has taken yet."""

    sender: str
    audience: str
    at: float
    said: Said


class Piece(Struct, frozen=True, array_like=True):
    """Some streamed text."""

    text: str
    reasoning: bool = False


class ChatKey(Struct, frozen=True):
    channel: str
    user_id: str
    session_id: str

    def __str__(self) -> str:
        return f"{self.channel}:{self.user_id}:{self.session_id}"


class Chat(Struct, frozen=True):
    id: str
    channel: str
    user_id: str
    session_id: str
    created_at: float
    updated_at: float
    name: str = ""
    last_finished_at: float | None = None
    archived_at: float | None = None
    pinned: bool = False
    group_id: str = "default"
    model: str | None = None
    head: int = 0  # the newest record
    since: int = 0  # the oldest turn that the model still sees
    busy: bool = False  # it has an open turn or a waiting message

    @property
    def key(self) -> ChatKey:
        return ChatKey(self.channel, self.user_id, self.session_id)


def text_of(parts: tuple[Part, ...]) -> str:
    return "\n".join(part.text for part in parts if isinstance(part, Text))
