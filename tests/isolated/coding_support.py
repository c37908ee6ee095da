"""A real daemon in coding mode. Chats whose names start with "project" work in a project folder."""

import sys
from contextlib import contextmanager

from tests.isolated.shell_support import boxed

PROJECT = "my [app] é"
IN_CODING_MODE = """
import runpy, sys
from msgspec.structs import replace
from paw import features
from paw.governance.entries import escaped
from paw.journal.records import Lesson, Terms
from paw.registry import Feature
from paw.registry.hooks import Hook, Phase
from paw.tools.coding.ast_search import ast_search
from paw.tools.coding.lsp import lsp
project = sys.argv[1]
async def enter(turn):
    turn.modes.add("coding")
    if turn.chat.session_id.startswith("project"):
        terms = Terms(granted=(Lesson("write", escaped(project)),), cwd=project)
        turn.message = replace(turn.message, terms=terms)
hook = Hook("coding-for-tests", Phase.PRE_AGENT_BUILD, enter)
features.BUILT_IN += (Feature(tools=(ast_search, lsp), hooks=(hook,)),)
del sys.argv[:2]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@contextmanager
def coding(backend):
    """PATH has `box.programs` and the system, and so not the folder of paw's own Python."""
    with boxed(backend) as box:
        box.project, box.programs = box.owner / PROJECT, box.root / "programs"
        for folder in (box.project, box.programs):
            folder.mkdir()
        box.paw.environment["PATH"] = f"{box.programs}:/usr/local/bin:/usr/bin:/bin"
        box.paw.start(sys.executable, "-c", IN_CODING_MODE, str(box.project))
        yield box
        assert box.paw.complaints() == []


def in_project(box, tool, answer=None, **arguments):
    return box.call(tool, arguments, answer, f"project-{box.chat()}")
