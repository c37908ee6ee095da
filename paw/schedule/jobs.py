"""What a job is. `Spec` is QwenPaw's shape, and with `Job` a stored format."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, json
from msgspec.structs import replace

from paw.errors import Invalid
from paw.governance.engine import rule_of
from paw.home.policy import SUBJECTS, Rule
from paw.home.settings import Settings
from paw.home.timing import TIMEOUT_S_MAX
from paw.journal.records import ChatKey, Lesson, Terms
from paw.schedule.times import DAY_S, Schedule

HEARTBEAT, DREAM = "_heartbeat", "_dream"
TEXT_CHARS_MAX = 20_000
SPEC_BYTES_MAX = 200_000
UPCOMING = 3

Level = Literal["strict", "auto", "smart", "off"]
Name = Annotated[str, Meta(min_length=1, max_length=190, pattern=r"\A[^\x00-\x1f\x7f]*\Z")]


class Piece(Struct, frozen=True):
    type: Literal["text"] = "text"
    text: str = ""


class Input(Struct, frozen=True):
    role: str = "user"
    content: str | tuple[Piece, ...] = ""


class Request(Struct, frozen=True):
    input: str | tuple[Input, ...] = ""

    @property
    def text(self) -> str:
        contents = [self.input] if isinstance(self.input, str) else [m.content for m in self.input]
        return "\n".join(
            c if isinstance(c, str) else "\n".join(p.text for p in c) for c in contents
        )


class Target(Struct, frozen=True):
    user_id: Name = "default"
    session_id: Name = "default"


class Dispatch(Struct, frozen=True, kw_only=True):
    type: Literal["channel"] = "channel"
    channel: Name = "console"
    target: Target = Target()
    mode: Literal["stream", "final", "silent"] = "final"
    silent: bool = False
    meta: dict[str, Any] = {}

    @property
    def key(self) -> ChatKey:
        return ChatKey(self.channel, self.target.user_id, self.target.session_id)

    @property
    def is_silent(self) -> bool:
        return self.silent or self.mode == "silent"


class Runtime(Struct, frozen=True, kw_only=True):
    max_concurrency: Annotated[int, Meta(ge=1, le=16)] = 1
    timeout_seconds: Annotated[int, Meta(ge=1, le=TIMEOUT_S_MAX)] = 300
    misfire_grace_seconds: Annotated[int, Meta(ge=0, le=7 * DAY_S)] = 600
    share_session: bool = False
    tool_safety: bool = True  # always: only `approval_level` and `grants` change what asks
    approval_level: Level | None = None
    grants: Annotated[tuple[dict[str, str], ...], Meta(max_length=100)] = ()

    @property
    def terms(self) -> Terms:
        granted = tuple(Lesson(*pair) for grant in self.grants for pair in grant.items())
        return Terms(self.approval_level, True, granted)


class Spec(Struct, frozen=True, kw_only=True):
    id: str | None = None
    name: Annotated[str, Meta(max_length=200)] = ""
    enabled: bool = True
    schedule: Schedule
    task_type: Literal["agent", "text"] = "agent"
    text: str | None = None
    request: Request | None = None
    dispatch: Dispatch = Dispatch()
    runtime: Runtime = Runtime()
    save_result_to_inbox: bool | None = None
    meta: dict[str, Any] = {}

    @property
    def task(self) -> str:
        asked = self.request.text if self.request and self.task_type == "agent" else ""
        return (asked or self.text or "").strip()

    def checked(self, settings: Settings) -> "Spec":
        """With its defaults filled in."""
        if not 0 < len(self.task) <= TEXT_CHARS_MAX:
            raise Invalid(f"A job needs a text of up to {TEXT_CHARS_MAX:,} characters.")
        if len(json.encode(self)) > SPEC_BYTES_MAX:
            raise Invalid(f"A job has at most {SPEC_BYTES_MAX:,} bytes.")
        check_grants(self.runtime.terms.granted)
        is_routine = (self.task_type, self.schedule.type == "once") == ("text", False)
        saved = self.save_result_to_inbox
        return replace(
            self,
            name=" ".join(self.name.split()) or " ".join(self.task[:400].split())[:60],
            schedule=self.schedule.checked(settings.zone),
            runtime=replace(self.runtime, tool_safety=True),
            save_result_to_inbox=not (is_routine or self.dispatch.is_silent)
            if saved is None
            else saved,
        )


class Job(Struct, frozen=True):
    id: str
    spec: Spec
    created: float
    # Of the turn that made it. Without one, its target is looked up for each run.
    audience: str | None = None
    user: str = ""

    def after(self, moment: float) -> float | None:
        return self.spec.schedule.after(moment, self.created) if self.spec.enabled else None

    def upcoming(self, due: float | None) -> list[str]:
        """The next few runs, in its own zone."""
        found: list[str] = []
        while due is not None and len(found) < UPCOMING:
            found.append(self.spec.schedule.shown(due))
            due = self.after(due)
        return found


def check_grants(grants: Iterable[Lesson]) -> None:
    for grant in grants:
        if grant.subject not in SUBJECTS:
            raise Invalid(f"A grant is one of {', '.join(SUBJECTS)}, such as write:~/backup.")
        try:
            Rule.model_validate(rule_of(grant))
        except ValueError:
            raise Invalid(f"A grant to {grant.subject} is not valid.") from None
