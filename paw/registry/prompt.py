"""Putting a file of the work folder into the prompt."""

import logging
import os

from paw.errors import Forbidden
from paw.governance import paths
from paw.registry.turn import Turn
from paw.text import TRUNCATED
from paw.tools.files import NOT_UTF8

log = logging.getLogger(__name__)


def read(turn: Turn, name: str, bytes_max: int) -> str:
    """Confined like a tool: the agent can write here, and a link could lead to a secret."""
    if not os.path.exists(os.path.join(turn.settings.folder.files, name)):
        return ""
    try:
        with paths.file_at(paths.locate(paths.work_folder(turn.settings), name)) as file:
            data = file.read(bytes_max + 1)
        if b"\0" in data:
            raise Forbidden("Save it as UTF-8.")
    except (OSError, Forbidden) as error:
        log.warning("%s is left out of the prompt: %s", name, error)
        return f"[paw] This file cannot be read. Tell the user why: {error}"
    text = data[:bytes_max].decode("utf-8-sig", "replace").replace("\r\n", "\n").strip()
    if len(data) > bytes_max:
        return f"{text}\n{TRUNCATED}"
    return f"{text}\n{NOT_UTF8}" if "\ufffd" in text else text
