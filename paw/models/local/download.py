"""Fetching a local model. Only the CLI does this, and only one that the owner named or accepted."""

import importlib.util
import os
import shutil

from paw.errors import Unavailable
from paw.home.layout import Home
from paw.models.local.catalog import LocalModel

NEEDS_EXTRA = "Local models need paw's `local` extra: in its checkout, `pip install '.[local]'`."


def check_installed() -> None:
    if not all(map(importlib.util.find_spec, ("xllamacpp", "huggingface_hub", "gguf"))):
        raise Unavailable(NEEDS_EXTRA)


def download(home: Home, model: LocalModel) -> None:
    """Shows a progress bar. The model's file appears only when it is whole."""
    check_installed()
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    from paw.models.local import convert

    assert model.repository is not None
    target = model.path(home)
    staging = target.parent / "download"
    try:
        for name in convert.SOURCES if model.converted else [model.file]:
            hf_hub_download(model.repository, name, local_dir=staging)
    except Exception as error:  # the hub's client raises many kinds
        cause = str(error).strip().partition("\n")[0]
        raise Unavailable(f"Could not download {model.repository}: {cause}") from error
    if model.converted:
        try:
            convert.to_gguf(staging, staging / model.file)
        except (ValueError, LookupError) as error:
            shutil.rmtree(staging)
            raise Unavailable(f"Could not convert {model.repository}: {error!r}") from error
    (staging / model.file).replace(target)
    shutil.rmtree(staging)
