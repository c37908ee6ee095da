"""Coding mode: a project folder, diffs of edits, and tools that understand code."""

import os

from msgspec.structs import replace

from paw.errors import Forbidden
from paw.governance import paths
from paw.governance.entries import escaped
from paw.home.settings import Settings
from paw.journal.records import OWNER, Lesson
from paw.loops.modes import OFF
from paw.registry import Command, Mode, PromptPart
from paw.registry.hooks import Hook, Phase
from paw.registry.turn import Answer, Turn
from paw.tools.coding.ast_search import ast_search
from paw.tools.coding.lsp import lsp

CODING = "coding"  # its state is the real project folder, or empty for the configured one
PROMPT = """\
You are working on the code in {folder}, where relative paths and commands start. Read any \
AGENTS.md there first. Read code before you change it, keep to its style, and run its tests."""


def command(turn: Turn, argument: str) -> Answer:
    if argument.lower() in OFF:
        stays = (
            " It stays on through coding.enabled in agent.yaml."
            * turn.settings.agent.coding.enabled
        )
        return Answer(f"This chat has left coding mode.{stays}", modes={CODING: None})
    if argument and turn.audience != OWNER:
        return Answer("Only the owner can choose a project folder.")
    try:
        folder = _project(
            turn.settings, argument.strip("\"'") or turn.settings.agent.coding.project
        )
    except Forbidden as refusal:
        return Answer(str(refusal))
    text = f"Coding in {folder}, which the agent may now change. `/code off` leaves."
    return Answer(text, modes={CODING: folder if argument else ""})


async def enter_project(turn: Turn) -> Answer | None:
    chosen = turn.states.get(CODING)
    try:
        folder = _project(turn.settings, chosen or turn.settings.agent.coding.project)
        if chosen and folder != chosen:
            raise Forbidden(f"{chosen} has become a link. Choose the project again with /code.")
    except Forbidden as refusal:
        return Answer(str(refusal))
    turn.show_diffs = True
    if turn.audience == OWNER and folder != paths.work_folder(turn.settings):
        granted = (*turn.terms.granted, Lesson("write", escaped(folder)))
        turn.terms = replace(turn.terms, granted=granted, cwd=folder)
    return None


def _project(settings: Settings, given: str) -> str:
    root, owner = paths.work_folder(settings), paths.owner_home(settings)
    real = paths.resolve(given or ".", root, owner)
    if not os.path.isdir(real):
        raise Forbidden(f"There is no folder {real}.")
    if paths.is_inside(os.path.normpath(paths.expand(given, root, owner)), root):
        return paths.locate(root, given or ".")  # the agent could have made a link there
    if paths.is_inside(owner, real) or paths.is_inside(real, str(settings.home.root)):
        raise Forbidden(f"{real} holds too much, or paw's own files, to be a project folder.")
    return real


def _prompt(turn: Turn) -> str:
    return PROMPT.format(folder=turn.terms.cwd or turn.settings.folder.files)


MODE = Mode(
    name=CODING,
    commands=(Command("code", "work on the code in a folder, until `off`", command),),
    tools=(ast_search, lsp),
    hooks=(Hook("enter_project", Phase.PRE_AGENT_BUILD, enter_project),),
    prompt_parts=(PromptPart(85, _prompt),),
    always=lambda settings: settings.agent.coding.enabled,
)
