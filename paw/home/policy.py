"""What `policy.yaml` may say: the owner's rules, and those learned from their answers."""

import ipaddress
import re
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from paw.home.fields import Many, Named, Section, lower_case
from paw.home.windows import Days, Hours, is_within

Subject = Literal["run", "command", "read", "write", "connect", "tool"]
SUBJECTS: tuple[Subject, ...] = ("run", "command", "read", "write", "connect", "tool")

_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[\w*][\w*.-]*)(:\d{1,5})?|[0-9a-f:.]+(/\d{1,3})?")


def _host_pattern(text: str) -> str:
    """People paste a URL where a host is meant."""
    host = re.sub(r"^https?://", "", text.lower()).removesuffix("/")
    if not _HOST.fullmatch(host) or re.fullmatch(r".*[a-z]\.[a-z]+/\d+", host):
        raise ValueError("write a host, such as example.org, *.example.org:8443 or 10.0.0.0/24")
    if "/" in host:
        ipaddress.ip_network(host, strict=False)
    return host


def _run_pattern(text: str) -> str:
    if not {"|", "||", "&&"}.isdisjoint(text.split()):
        raise ValueError("run matches one program, so give each part of a chain its own rule")
    return text


def _path_pattern(text: str) -> str:
    if "\0" in text:
        raise ValueError("that is not a path")
    return re.sub(r"^\$(HOME|\{HOME\})(?=/|$)", "~", text)


Pattern = Annotated[str, Field(max_length=4096)]
PathPattern = Annotated[Pattern, AfterValidator(_path_pattern)]
HostPattern = Annotated[Pattern, AfterValidator(_host_pattern)]
Selectors = Annotated[tuple[Pattern, ...], Many, Field(max_length=256)]


class Asker(NamedTuple):
    """Whose turn a call belongs to."""

    channel: str = ""
    user: str = ""
    session: str = ""


NOBODY = Asker()


class Rule(Section):
    action: Annotated[Literal["allow", "ask", "deny"], BeforeValidator(lower_case)]
    run: Annotated[Pattern, AfterValidator(_run_pattern)] | None = None
    command: Pattern | None = None
    read: PathPattern | None = None
    write: PathPattern | None = None
    connect: HostPattern | None = None
    tool: Annotated[Pattern, BeforeValidator(lower_case)] | None = None
    reason: str = Field("", max_length=1000)
    private: bool = False  # the host may resolve to a private address
    secrets: Annotated[tuple[str, ...], Many] = ()  # for the program that `run` names
    learned: bool = False
    chat: str | None = None  # the id of the one chat that it holds in
    channel: Selectors = ()
    user: Selectors = ()
    session: Selectors = ()
    hours: Hours | None = None
    days: Days = ()

    @property
    def narrowness(self) -> tuple[int, int]:
        """How closely its conditions say for whom it holds, and when. Both are 0 without any."""
        selectors = filter(None, (self.channel, self.user, self.session))
        who = sum(1 if any("*" in text for text in each) else 2 for each in selectors)
        return who, bool(self.hours) + bool(self.days)

    @property
    def conditions(self) -> str:
        given = {key: getattr(self, key) for key in (*Asker._fields, "days")}
        given["hours"] = [self.hours] if self.hours else []
        return "; ".join(f"{key} {', '.join(value)}" for key, value in given.items() if value)

    def holds_for(self, asker: Asker, now: datetime) -> bool:
        """`*` is the only wildcard, and only a channel's name is the same in any letter case."""
        wanted = [text.lower() for text in self.channel], self.user, self.session
        return is_within(now, self.hours, self.days) and all(
            not texts or any(fnmatchcase(own, re.sub(r"[?[]", r"[\g<0>]", t)) for t in texts)
            for texts, own in zip(wanted, asker, strict=True)
        )

    @property
    def subject(self) -> Subject:
        return next(name for name in SUBJECTS if getattr(self, name) is not None)

    @property
    def pattern(self) -> str:
        return str(getattr(self, self.subject))

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if sum(getattr(self, name) is not None for name in SUBJECTS) != 1:
            raise ValueError(f"a rule has exactly one of {', '.join(SUBJECTS)}")
        if self.private and (self.action, self.subject) != ("allow", "connect"):
            raise ValueError("private belongs to a rule that allows a connect")
        if self.secrets and (self.action != "allow" or "*" in (self.run or "*").split()[0]):
            raise ValueError("secrets belong to a rule that allows the run of one program")
        return self


class PolicyFile(Section):
    version: int = 1
    rules: Annotated[dict[str, Rule], Named] = Field({})
