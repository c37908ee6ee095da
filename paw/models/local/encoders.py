"""Embedding models that run on this machine: where they are, and fetching one."""

import importlib.util
import os
import re
from pathlib import Path

from paw.errors import Invalid, Unavailable
from paw.home.layout import Home

RECOMMENDED = "Xenova/all-MiniLM-L6-v2"
FILES = ("onnx/model.onnx", "tokenizer.json")


def check_installed() -> None:
    if not all(map(importlib.util.find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise Unavailable(
            "Local embeddings need paw's `embeddings` extra: `pip install '.[embeddings]'`."
        )


def folder(home: Home, name: str) -> Path:
    if name.startswith(("/", "~/")):
        return Path(name).expanduser()
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise Invalid(
            f"A local embedding model is a repository such as {RECOMMENDED}, "
            "or a folder's absolute path."
        )
    return home.models / name


def is_there(home: Home, name: str) -> bool:
    return all((folder(home, name) / file).is_file() for file in FILES)


def download(home: Home, name: str) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        for file in FILES:
            hf_hub_download(name, file, local_dir=folder(home, name))
    except Exception as error:  # the hub's client raises many kinds
        cause = str(error).strip().partition("\n")[0]
        raise Unavailable(f"Could not download {name}: {cause}") from error
