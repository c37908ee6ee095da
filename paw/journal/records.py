"""What the journal holds. These structs are a stored format: see `schema.MIGRATIONS`."""

from contextlib import suppress
from typing import Any, Literal

from msgspec import DecodeError, Struct, json

OWNER = "owner"  # the audience of whoever holds the API's token
STEP_MARK = "\x1f"  # between the id of a batch and the number of its step


class Stored(Struct, frozen=True, omit_defaults=True, tag_field="kind", tag=str.lower):
    pass


class Text(Stored, frozen=True):
    text: str


class Image(Stored, frozen=True):
    url: str  # a data URL, or one that the provider fetches
    tokens: int = 0  # about how many it takes, if its size is known


class Clip(Stored, frozen=True):
    url: str  # a data URL of audio or video


class File(Stored, frozen=True):
    path: str
    name: str


Media = Image | Clip
Part = Text | Media | File


class Earlier(Struct, frozen=True):
    """A message of a history that the client keeps."""

    role: Literal["system", "user", "assistant"]
    parts: tuple[Part, ...]


class Lesson(Struct, frozen=True):
    """A rule that allows something, as it is shown before it is granted."""

    subject: str
    pattern: str

    def __str__(self) -> str:
        return f"allow {self.subject} {self.pattern}"


class Terms(Struct, frozen=True, omit_defaults=True):
    """How the calls of one turn are judged, where that differs from the agent's policy."""

    level: str | None = None
    unattended: bool = False  # nobody is there to ask, so what would ask is denied
    granted: tuple[Lesson, ...] = ()
    cwd: str = ""  # the real folder in which relative paths start, if not the work folder
    audience: str = OWNER  # the gate sets it, from the turn


USUAL_TERMS = Terms()


class Said(Stored, frozen=True):
    """A message from a person. It opens a turn, or joins the one that is running."""

    id: str
    parts: tuple[Part, ...]
    local_time: str
    command: bool = False  # a slash command, which the model never sees
    model: str | None = None  # for this turn only
    before: tuple[Earlier, ...] = ()
    notice: bool = False  # paw's own, such as the result of a background command
    terms: Terms = USUAL_TERMS
    yields: bool = False  # its turn ends as soon as a person speaks
    alone: bool = False  # a command that goes on to the model, and so joins no running turn
    posted: str = ""  # what the agent has sent unasked. It only joins the history

    @property
    def text(self) -> str:
        return text_of(self.parts)


class Notice(Stored, frozen=True):
    """Something that paw tells the model."""

    text: str
    recalled: bool = False  # it quotes notes, so it is for its own audience, and can be forgotten


class Told(Stored, frozen=True):
    """Something that paw tells the user, beside the model's answer."""

    text: str


class Nudged(Stored, frozen=True):
    """A gate has told the model to go on."""

    gate: str
    text: str
    reset: bool = False  # the other gates start counting again
    about: str = ""  # for the gate itself, such as the story that it is about
    signal: str = ""  # a reply of just this word is meant for the gate, and is not shown


class ModeSet(Stored, frozen=True):
    name: str
    state: str | None = None  # the mode's own; None when the chat leaves it


class Withheld(Stored, frozen=True):
    """A model has refused these kinds of content. Of those so far, it is sent no more."""

    model: str
    kinds: tuple[str, ...]


class Heard(Stored, frozen=True):
    """The words of some audio, which take its place."""

    seq: int  # of the record whose first remaining audio it is
    text: str


class Headline(Struct, frozen=True, omit_defaults=True):
    """A line of the index, for the records from `lo` to `hi`."""

    lo: int
    hi: int
    day: str
    text: str
    more: int = 0  # further lines that it has taken in
    open: bool = False  # a step of the turn that is still running

    def __str__(self) -> str:
        marks = (
            f" (and {self.more} more)" * bool(self.more)
            + " (a step of the open request)" * self.open
        )
        return f"{self.lo}-{self.hi} {self.day} {self.text}{marks}"


class Compacted(Stored, frozen=True):
    """What the model no longer sees whole. Each is complete, and takes the place of the last."""

    since: int  # earlier turns are left out
    before: int | None = None  # and of that turn, the earlier steps
    folded: int = 0  # results before this record are pointers
    aged: int = 0  # media before this record is a placeholder
    summary: str = ""
    index: tuple[Headline, ...] = ()
    audiences: tuple[str, ...] = ()  # of all that the summary and the index stand for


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
    cut: bool = False  # the model's length limit fell inside it

    def unwrapped(self) -> "Call":
        """A call through call_tool as a call of the tool that it names."""
        if self.name == "call_tool":
            with suppress(DecodeError, RecursionError):
                inner = json.decode(self.arguments, type=_Wrapped)
                given = inner.arguments or {}
                return Call(
                    self.id,
                    inner.name,
                    given if isinstance(given, str) else json.encode(given).decode(),
                )
        return self


class _Wrapped(Struct):
    name: str
    arguments: dict[str, Any] | str | None = None


class Usage(Struct, frozen=True, omit_defaults=True):
    input: int = 0  # with those that were read from the cache or written to it
    output: int = 0
    cached: int = 0
    written: int = 0
    cost: float | None = None  # in US dollars


class Slot(Struct, frozen=True, omit_defaults=True):
    """One item of an answer, in its place, with the fields that its provider wants back."""

    fields: str  # a JSON object
    holds: int | Literal["text"] | None = None  # the text, the call with this index, or no more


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
    protocol: str = ""  # whose `slots` these are
    slots: tuple[Slot, ...] = ()
    overhead: int = 0  # paw's estimate of the system prompt and the tools
    estimate: int = 0  # and of the whole request
    quiet: bool = False  # its text was meant for a gate


class Started(Stored, frozen=True):
    """A call that can change something is about to run."""

    call: str


CallState = Literal["success", "error", "denied", "interrupted"]


class Returned(Stored, frozen=True):
    call: str
    output: str
    state: CallState = "success"
    images: tuple[Media, ...] = ()  # for the model
    files: tuple[File, ...] = ()  # for the user
    vouches: bool = False  # the URLs in it come from a search or a page
    failed: bool = False  # it ran, as a command that exits with an error does
    diff: str = ""  # for the user


class Stepped(Stored, frozen=True):
    """The result of one step of a batch, so that a restart never runs that step again."""

    returned: Returned


class Asked(Stored, frozen=True, kw_only=True):
    """A question to the owner. The call waits until it is decided."""

    id: str
    call: str
    tool: str
    target: str  # the exact command, path or host
    reason: str
    rule: str
    severity: str
    expires_at: float
    detail: str = ""  # a diff, or what a blocked command printed
    lessons: tuple[Lesson, ...] = ()  # what "always" would add; empty if it can only be once
    exact: tuple[Lesson, ...] = ()
    live: bool = False  # a running command waits for it, and it ends with that command
    rerun: str = ""  # the wider arguments, if the call has run once and was blocked
    form: str = ""  # a JSON schema, if it asks for values and not for leave


Answer = Literal["once", "chat", "always", "denied", "expired", "withdrawn", "unattended"]


class Decided(Stored, frozen=True):
    id: str
    answer: Answer
    reason: str = ""
    by: str = ""
    content: str = ""  # the values of a form, as JSON

    @property
    def approved(self) -> bool:
        return self.answer in ("once", "chat", "always")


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
    Said
    | Notice
    | Epoch
    | Replied
    | Started
    | Returned
    | Answered
    | ModelChosen
    | Resumed
    | Closed
    | Stepped
    | Asked
    | Decided
    | Told
    | Nudged
    | ModeSet
    | Withheld
    | Heard
    | Compacted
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
    held: bool = False  # stands for a background command, and is sent only if paw ends first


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
    modes: str = "{}"  # in JSON: the state of each mode that it is in

    @property
    def key(self) -> ChatKey:
        return ChatKey(self.channel, self.user_id, self.session_id)


def outer_call(call: str) -> str:
    """The id of the batch that a step belongs to. Any other call is its own."""
    return call.partition(STEP_MARK)[0]


def kind_of(media: Media) -> str:
    """image, audio or video."""
    return "image" if isinstance(media, Image) else media.url[5:10]


def text_of(parts: tuple[Part, ...]) -> str:
    return "\n".join(part.text for part in parts if isinstance(part, Text))
