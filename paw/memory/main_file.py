"""MEMORY.md in the prompt: all of it, or as much of its start and its end as there is room for."""

import os
from contextlib import suppress

from paw.errors import Forbidden
from paw.governance import paths
from paw.home.settings import Settings
from paw.journal.records import OWNER
from paw.memory import notes
from paw.memory.access import Access
from paw.memory.backend import MARKDOWN
from paw.registry import prompt
from paw.registry.turn import Turn
from paw.text import BYTES_PER_TOKEN, TRUNCATED

BYTES_MAX, SHARE = 12_000, 0.1


def part(turn: Turn) -> str:
    if not (name := _name(turn)):
        return ""
    mask, room = turn.settings.mask, _room(turn.window)
    if (text := prompt.read(turn, name, room)).endswith(TRUNCATED):
        start = mask.split(text.removesuffix(TRUNCATED).rstrip())[0].encode()[: room // 2]
        lines = (start.rpartition(b"\n")[0] or start).decode(errors="ignore")
        end = _last_lines(turn.settings, name, room // 2)
        text = f"{lines}\n{TRUNCATED} memory_search and read_file have the rest.\n{end}"
    return text and f"# {name}, your long-term memory\n\n{mask(text)}"


async def warn(turn: Turn) -> None:
    """Once in a chat, and again whenever the file has changed."""
    if turn.resumed or turn.is_automated or not (name := _name(turn)):
        return
    earlier = next((e.at for e in reversed(turn.outline.entries) if e.turn < turn.number), 0)
    if _changed_at(turn.settings, name) > earlier:
        turn.warnings += overflow(turn.settings, turn.window)


def overflow(settings: Settings, window: int) -> list[str]:
    """What to tell the owner, if the prompt cannot have all of it."""
    name, room = notes.main_name(str(settings.folder.files)), _room(window)
    with suppress(OSError):
        size = os.path.getsize(settings.folder.files / name)
        if size > room and name not in settings.agent.system_prompt_files:
            text = (
                f"{name} has {size:,} bytes, and the prompt has room for {room:,}. Its middle "
                "reaches the model only by search. Shorten it, or move some of it to digest/."
            )
            return [text]
    return []


def _name(turn: Turn) -> str:
    """Empty if this turn does not get it."""
    settings, root = turn.settings, str(turn.settings.folder.files)
    if turn.audience != OWNER or settings.agent.memory.backend != MARKDOWN:
        return ""
    name = notes.main_name(root)
    is_due = name not in settings.agent.system_prompt_files and os.access(f"{root}/{name}", os.F_OK)
    return name if is_due and Access(settings).reads(name) else ""


def _changed_at(settings: Settings, name: str) -> float:
    with suppress(OSError):
        return os.path.getmtime(settings.folder.files / name)
    return 0


def _room(window: int) -> int:
    return min(BYTES_MAX, int(SHARE * window) * BYTES_PER_TOKEN)


def _last_lines(settings: Settings, name: str, size: int) -> str:
    with (
        suppress(OSError, Forbidden),
        paths.file_at(paths.locate(paths.work_folder(settings), name)) as file,
    ):
        file.seek(-size, os.SEEK_END)
        return "\n".join(notes.lines_of(file.read(size))[1:]).strip()
    return ""
