"""The built-in slash commands."""

import difflib
import re
from typing import Literal

from paw import __version__
from paw.context.entries import seen_by, text_in
from paw.errors import Invalid
from paw.home.fields import spelling
from paw.journal.records import OWNER
from paw.models.choice import choose, provider_names
from paw.registry import Command, Feature
from paw.registry.turn import Answer, Decision, Standing, Turn
from paw.text import brief

HISTORY_LINES = 30
APPROVAL_ID = re.compile(r"(?i)[0-9a-f]{8}[0-9a-f-]*")
SCOPES: dict[str, Literal["once", "chat", "always"]] = {
    "": "once",
    "once": "once",
    "chat": "chat",
    "always": "always",
}
SENT = re.compile(r"^\[Sent .*\]\n")


def new(turn: Turn, _: str) -> Answer:
    return Answer(
        "Starting afresh. The history is kept.",
        forget=True,
        model=None,
        modes=dict.fromkeys(turn.states),
    )


def clear(turn: Turn, _: str) -> Answer:
    return Answer(
        "The model's context is empty. The history is kept.",
        forget=True,
        modes=dict.fromkeys(turn.states),
    )


def stop(turn: Turn, _: str) -> Answer:
    return Answer("Stopped." if _standing(turn).running else "Nothing is running.", then="stop")


def restart(turn: Turn, _: str) -> Answer:
    return Answer("Restarting this agent. Running turns go on afterwards.", then="restart")


def status(turn: Turn, _: str) -> Answer:
    standing, problems = _standing(turn), list(turn.settings.problems)
    lines = [f"paw {__version__}, agent {turn.settings.folder.id}"]
    try:
        model = choose(turn.settings, turn.model)
        lines += [
            f"Model: {model.name}",
            f"Context: {turn.outline.tokens:,} of "
            f"{turn.outline.gauge.window or model.window:,} tokens",
        ]
    except Invalid as error:
        problems.append(str(error))
    for name in sorted(turn.settings.agent.tools.keys() - standing.tools):
        if name.partition("__")[0] in map(spelling, turn.settings.agent.drivers):
            continue
        hint = "".join(
            f" Did you mean {x}?" for x in difflib.get_close_matches(name, standing.tools, 1)
        )
        problems.append(f"agent.yaml names {name} under tools, but there is no such tool.{hint}")
    lines += [f"Modes: {', '.join(turn.states)}"] if turn.states else []
    lines.append(f"Turn: {'running' if standing.running else 'none'}, {standing.waiting} waiting")
    if turn.audience != OWNER:  # others read along
        return Answer("\n".join(f"- {line}" for line in lines))
    lines += [f"Waiting for approval ({a.id[:8]}): {a.target}" for a in standing.pending]
    return Answer("\n".join(f"- {line}" for line in lines + [f"Problem: {p}" for p in problems]))


def model(turn: Turn, argument: str) -> Answer:
    default = turn.settings.default_model or "none"
    if argument.lower() in ("", "list", "info"):
        return Answer(
            f"This chat uses {turn.chat.model or default}. Providers: "
            f"{', '.join(provider_names(turn.settings))}.\n"
            "Change it with `/model provider:model`, or go back with `/model reset`."
        )
    if argument.lower() == "reset":
        return Answer(f"This chat uses the agent's model again: {default}.", model=None)
    try:
        name = choose(turn.settings, argument).name
    except Invalid as error:
        return Answer(f"The model is unchanged. {error}")
    return Answer(f"This chat now uses {name}.", model=name)


def history(turn: Turn, _: str) -> Answer:
    outline = turn.outline
    lines = [f"The model sees {len(outline.entries)} messages, about {outline.tokens:,} tokens."]
    for entry in filter(
        None, (seen_by(e, turn.audience) for e in outline.entries[-HISTORY_LINES:])
    ):
        role = "user" if isinstance(entry.content, tuple) else "assistant"
        lines.append(f"- {role}: {brief(SENT.sub('', text_in(entry.content)), 100)}")
    return Answer("\n".join(lines))


def approve(turn: Turn, argument: str) -> Answer:
    wanted, rest = _addressed(argument)
    if (scope := SCOPES.get(rest.lower().removeprefix("this "))) is None:
        return Answer(
            "Say `/approve`, `/approve chat` or `/approve always`, with an id if several wait."
        )
    asked = next((a for a in _standing(turn).pending if a.id.startswith(wanted)), None)
    learned = asked.lessons if asked and scope != "once" else ()
    rules = "".join(
        f"\n- {'In this chat' if scope == 'chat' else 'From now on'}: {x}" for x in learned
    )
    return Answer(f"Approved.{rules}", then=Decision(wanted, scope))


def answer(turn: Turn, argument: str) -> Answer:
    wanted, content = _addressed(argument)
    if not any(asked.id.startswith(wanted) for asked in _standing(turn).pending):
        wanted, content = "", argument  # a number can look like an id
    if not content.strip():
        return Answer("Say `/answer VALUE`, or `/answer name=VALUE other=VALUE`.")
    return Answer("Answered.", then=Decision(wanted, "once", content=content))


def deny(turn: Turn, argument: str) -> Answer:
    wanted, reason = _addressed(argument)
    return Answer("Denied.", then=Decision(wanted, "denied", reason))


def _addressed(argument: str) -> tuple[str, str]:
    """The id at the start of a command's argument, if there is one, and the rest."""
    first, *rest = argument.split(maxsplit=1) or [""]
    return (first.lower(), "".join(rest)) if APPROVAL_ID.fullmatch(first) else ("", argument)


def help_(turn: Turn, _: str) -> Answer:
    commands = sorted(_standing(turn).commands.items())
    return Answer("\n".join(f"- /{name}: {summary}" for name, summary in commands))


def _standing(turn: Turn) -> Standing:
    assert turn.standing is not None
    return turn.standing


FEATURE = Feature(
    commands=(
        Command("new", "start afresh, with an empty context and the agent's own model", new),
        Command("clear", "empty the model's context", clear),
        Command("model", "show or change this chat's model", model),
        Command("stop", "stop the running turn and background commands", stop, immediate=True),
        Command(
            "approve", "approve the waiting call: once, `chat` or `always`", approve, immediate=True
        ),
        Command("answer", "answer the question that a tool has asked", answer, immediate=True),
        Command("deny", "deny the waiting call, with a reason for the model", deny, immediate=True),
        Command("status", "show the model, the context and any problem", status, immediate=True),
        Command("restart", "restart this agent", restart, immediate=True),
        Command("history", "show what the model sees of this chat", history, immediate=True),
        Command("help", "list the commands", help_, immediate=True),
    )
)
