"""A result that is too long for the window goes to a file, which the model can page through."""

import hashlib
import os
import shutil
from contextlib import suppress

from paw.disk import replacing
from paw.errors import Forbidden
from paw.governance import guests, paths
from paw.home.settings import Settings
from paw.text import BYTES_PER_TOKEN, TRUNCATED, head, tail
from paw.tools.tool import OUTPUT_BYTES_MAX

STEP_SHARE = 0.3  # of the window, for all the results of one step
ROOM_MIN = 150


def room_for(window: int, calls: int) -> int:
    """Tokens for each result of a step."""
    return max(
        ROOM_MIN, min(OUTPUT_BYTES_MAX // BYTES_PER_TOKEN, int(STEP_SHARE * window) // calls)
    )


def excerpt(text: str, room: int, settings: Settings, chat: str, audience: str) -> str:
    """Its start and its end, and where the whole is. This blocks."""
    data = text.encode()
    name = f"{hashlib.blake2b(data, digest_size=6).hexdigest()}.txt"
    try:
        place = f"{guests.results_of(audience)}/{chat[:8]}"
        real = paths.locate(paths.work_folder(settings), place)
        with paths.folder_at(real, create=True) as folder, replacing(folder, name) as file:
            file.write(data)
        where = f"Page through all of it with read_file, or use grep_search: {real}/{name}"
    except (OSError, Forbidden) as error:
        where = f"It could not be saved: {error}"
    left = room - len(where.encode()) // BYTES_PER_TOKEN - 35
    start, end = head(text, left * 3 // 5), tail(text, left * 2 // 5)
    line = start.count("\n") + 1
    return (
        f"{start}\n{TRUNCATED} The output had {len(data):,} bytes, and goes on in line {line}. "
        f"{where}\n{end}"
    )


def erase(settings: Settings, chat: str) -> None:
    """What a chat that is being deleted has left here."""
    root = paths.work_folder(settings)
    with (
        suppress(FileNotFoundError, NotADirectoryError),
        paths.folder_at(os.path.join(root, guests.RESULTS)) as folder,
    ):
        shutil.rmtree(chat[:8], dir_fd=folder, ignore_errors=True)
        for name in os.listdir(folder):
            if name.startswith("guest-"):
                with suppress(OSError), paths.folder_at(f"{root}/{guests.RESULTS}/{name}") as own:
                    shutil.rmtree(chat[:8], dir_fd=own, ignore_errors=True)
