"""The frames of a chat stream, in the shapes that QwenPaw's clients know."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from msgspec import UNSET, Struct, UnsetType

Status = Literal["created", "in_progress", "completed", "failed", "cancelled"]


class Tokens(Struct, frozen=True):
    input_tokens: int
    output_tokens: int


class Content(Struct, frozen=True, kw_only=True, tag_field="object", tag="content"):
    type: Literal["text", "data", "image", "audio", "file"]
    delta: bool = False
    index: int | None = 0
    status: Status | None = None
    msg_id: str | None = None
    text: str | UnsetType = UNSET
    data: Mapping[str, str] | UnsetType = UNSET
    image_url: str | UnsetType = UNSET
    audio_url: str | UnsetType = UNSET
    file_url: str | UnsetType = UNSET
    filename: str | UnsetType = UNSET
    sequence_number: int | UnsetType = UNSET


Kind = Literal["message", "reasoning", "plugin_call", "plugin_call_output", "notice"]


class Message(Struct, frozen=True, kw_only=True, tag_field="object", tag="message"):
    id: str
    type: Kind = "message"
    role: Literal["user", "assistant", "tool", "system"] = "assistant"
    content: tuple[Content, ...] = ()
    status: Status = "completed"
    metadata: Mapping[str, Any] | None = None
    name: str = "assistant"
    sequence_number: int | UnsetType = UNSET
    usage: Tokens | UnsetType = UNSET
    superseded: bool | UnsetType = UNSET  # another attempt takes its place

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if isinstance(part.text, str))


class Failure(Struct, frozen=True):
    code: str
    message: str


class Response(Struct, frozen=True, kw_only=True, tag_field="object", tag="response"):
    id: str
    output: tuple[Message, ...] = ()
    status: Status
    created_at: str
    completed_at: str | None = None
    metadata: Mapping[str, Any] | None = None
    session_id: str
    sequence_number: int | UnsetType = UNSET
    usage: Tokens | UnsetType = UNSET
    error: Failure | UnsetType = UNSET


class TurnUsage(Struct, frozen=True, tag_field="type", tag="turn_usage"):
    session_id: str
    usage: Mapping[str, Any]
    context_usage: Mapping[str, Any]


class Joined(Struct, frozen=True, tag_field="type", tag="joined"):
    """A message that came during the turn has been given to the model."""

    message_id: str


class Approval(Struct, frozen=True, kw_only=True, tag_field="type", tag="approval"):
    """A question to the owner: once when it is asked, and again when it is settled."""

    request_id: str
    status: str  # "pending", or how it was settled
    session_id: str
    root_session_id: str
    chat_id: str
    call_id: str
    tool_name: str
    tool_display_name: str
    tool_source: str  # the rule that asks
    exact_target: str
    similar_target: str
    is_generalized: bool
    rules: tuple[str, ...]  # what "chat" or "always" would add; empty if it can only be once
    detail: str
    severity: str
    result_summary: str
    created_at: float
    timeout_seconds: float
    findings_count: int = 1
    reasoning: str = ""
    form: dict[str, Any] | UnsetType = UNSET  # a JSON schema, if it asks for values
    agent_id: str | UnsetType = UNSET  # in lists, which cover all agents
    owner_agent_id: str | UnsetType = UNSET


class ReplayEnd(Struct, frozen=True, tag_field="type", tag="replay_end"):
    pass


class Missed(Struct, frozen=True, tag_field="type", tag="gap"):
    """The reader was too slow for some frames. The last response frame still has everything."""

    missed: int


class Heartbeat(Struct, frozen=True, tag_field="type", tag="heartbeat"):
    object: str = "message"
    status: None = None
    data: None = None


class Interrupted(Struct, frozen=True):
    """The stream ends here, but the turn is kept, and can be followed again."""

    error: str
    resumable: bool = True


Frame = (
    Content
    | Message
    | Response
    | TurnUsage
    | Approval
    | Joined
    | ReplayEnd
    | Missed
    | Heartbeat
    | Interrupted
)


class Position(NamedTuple):
    """An event id. Frames that a crash took are passed over by counting the attempt first."""

    turn: int
    attempt: int
    number: int

    def __str__(self) -> str:
        return f"{self.turn}.{self.attempt}.{self.number}"


class Framed(Struct, frozen=True):
    frame: Frame
    position: Position | None = None  # None for frames that are not kept
    last: bool = False
