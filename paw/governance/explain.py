"""The verdict on a call that is not being made, and the rules as the owner lists them."""

from typing import Literal

from msgspec import Struct

from paw.errors import Invalid, NotFound
from paw.governance.effects import Connects, Effect, Invokes, Reads, Runs, Writes
from paw.governance.engine import Engine
from paw.governance.verdict import Decision
from paw.home import yamlfile
from paw.home.fields import spelling
from paw.home.layout import AgentFolder
from paw.home.policy import Asker, PolicyFile
from paw.home.settings import Settings
from paw.sandbox.launcher import Confinement
from paw.sandbox.proxy import host_and_port

Kind = Literal["run", "read", "write", "connect", "tool"]
OWNER = Asker("console", "default")


class Explanation(Struct):
    verdict: Decision
    rule: str
    reason: str
    target: str
    would_learn: list[str]
    sandbox: str


class ListedRule(Struct):
    name: str
    action: str
    subject: str
    pattern: str
    learned: bool
    chat: str | None
    reason: str
    conditions: str


def explain(
    settings: Settings, confinement: Confinement, kind: Kind, what: str, own_port: int = 0
) -> Explanation:
    tool, effect = _call(kind, what)
    verdict = Engine(own_port).judge(settings, tool, [effect], confinement=confinement, asker=OWNER)
    learned = [str(lesson) for lesson in verdict.lessons]
    return Explanation(
        verdict.decision, verdict.rule, verdict.reason, verdict.target, learned, confinement.name
    )


def listed(policy: PolicyFile) -> list[ListedRule]:
    return [
        ListedRule(name, r.action, r.subject, r.pattern, r.learned, r.chat, r.reason, r.conditions)
        for name, r in policy.rules.items()
    ]


def revoke(folder: AgentFolder, name: str) -> None:
    if spelling(name) not in yamlfile.load(folder.policy, PolicyFile).rules:
        raise NotFound(f"There is no rule {name[:100]!r}.")
    yamlfile.edit(folder.policy, PolicyFile, {"rules." + name.replace(".", r"\."): None})


def _call(kind: Kind, what: str) -> tuple[str, Effect]:
    if kind == "run":
        return "execute_shell_command", Runs(what)
    if kind == "tool":
        return what, Invokes("", "")
    if kind != "connect":
        return f"{kind}_file", Reads(what) if kind == "read" else Writes(what)
    try:
        return "web_fetch", Connects(*host_and_port(what if "://" in what else f"https://{what}"))
    except ValueError as error:
        raise Invalid(f"That is not a host: {error}.") from None
