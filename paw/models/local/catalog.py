"""What the name of a local model stands for."""

import re
from pathlib import Path
from typing import NamedTuple

from paw.errors import Invalid
from paw.home.layout import Home

RECOMMENDED = "Qwen/Qwen3-4B-GGUF"
TRIAL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_HUB_FILE = re.compile(r"(\w[\w.-]*/\w[\w.-]*)/(\w[\w.-]*\.gguf)", re.IGNORECASE)


class LocalModel(NamedTuple):
    repository: str | None  # on the Hugging Face Hub; None for a file that the owner has
    file: str
    size: str = "size unknown"
    window: int = 16_384
    calls_tools: bool = True
    answer_tokens: int | None = None  # half the window, unless set
    converted: bool = False  # published as safetensors, and converted after the download

    def path(self, home: Home) -> Path:
        if self.repository is None:
            return Path(self.file).expanduser()
        return home.models / self.repository / self.file


_KNOWN = (
    LocalModel(RECOMMENDED, "Qwen3-4B-Q4_K_M.gguf", "2.5 GB"),
    LocalModel(
        TRIAL,
        "model.gguf",
        "270 MB",
        window=8192,
        calls_tools=False,
        answer_tokens=512,
        converted=True,
    ),
)


def describe(name: str) -> LocalModel:
    for model in _KNOWN:
        if name.lower() == str(model.repository).lower():
            return model
    if name.startswith(("/", "~/")):
        if not Path(name).expanduser().is_file():
            raise Invalid(f"There is no file {name}.")
        return LocalModel(None, name)
    if found := _HUB_FILE.fullmatch(name):
        return LocalModel(found[1], found[2])
    raise Invalid(
        f"A local model is {RECOMMENDED}, {TRIAL}, a GGUF file on the Hugging Face Hub "
        "(owner/repository/file.gguf) or the absolute path of one."
    )


def downloaded(home: Home) -> list[str]:
    known = {model.path(home): str(model.repository) for model in _KNOWN}
    return [
        known.get(p, str(p.relative_to(home.models)))
        for p in sorted(home.models.glob("*/*/*.gguf"))
    ]
