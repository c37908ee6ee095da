"""A command's environment, and the home in which its agent installs packages."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from paw.sandbox.view import Machine

PASSED_ON = (
    *("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "USER", "LOGNAME", "JAVA_HOME", "PYENV_VERSION"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
    *("GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"),
)
UNATTENDED = {"TERM": "dumb", "PAGER": "cat", "GIT_TERMINAL_PROMPT": "0", "PYTHONUNBUFFERED": "1"}
PIP = '#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n'


def environment(own: Mapping[str, str], machine: Machine, home: Path, zone: str) -> dict[str, str]:
    """Built from nothing, so that no key of the daemon's can be in it."""
    return {
        "LANG": "C.UTF-8",
        **{name: own[name] for name in PASSED_ON if name in own},
        **machine.variables,
        **UNATTENDED,
        "HOME": str(home),
        "TMPDIR": f"{home}/tmp",
        "TZ": zone,
        "PATH": ":".join((*own_programs(home), *machine.path)),
        "VIRTUAL_ENV": f"{home}/python",
        "NPM_CONFIG_PREFIX": f"{home}/.local",
    }


def own_programs(home: Path) -> tuple[str, ...]:
    """Where pip and npm put what the agent installs."""
    return f"{home}/python/bin", f"{home}/.local/bin"


def without_home(usual: Mapping[str, str], machine: Machine) -> dict[str, str]:
    """For a program that holds a secret: the agent's home is full of code and settings."""
    kept = {k: v for k, v in usual.items() if k not in ("VIRTUAL_ENV", "NPM_CONFIG_PREFIX")}
    return kept | {"HOME": "/nonexistent", "PATH": ":".join(machine.path)}


def make_home(home: Path, machine: Machine, own: Mapping[str, str]) -> None:
    """Made aside and then renamed, so this never runs in a folder that the agent could write."""
    if home.exists():
        with suppress(OSError):
            (home / "tmp").mkdir()  # a command has removed it
        return
    draft = home.with_name(".home-draft")
    shutil.rmtree(draft, ignore_errors=True)
    (draft / "tmp").mkdir(parents=True)
    # The machine's Python, and not the one in paw's own virtual environment, which has no pip.
    path = ":".join(p for p in machine.path if not os.path.exists(f"{p}/../pyvenv.cfg"))
    if python := shutil.which("python3", path=path):
        options = ("-I", "-m", "venv", "--without-pip", "--system-site-packages", draft / "python")
        with suppress(OSError, subprocess.SubprocessError):
            env = environment(own, machine, draft, "UTC") | {"PATH": path}
            subprocess.run(
                [python, *options], env=env, cwd=draft, capture_output=True, timeout=60, check=True
            )
            for script in (draft / "python/bin").glob("[Aa]ctivate*"):
                script.unlink()  # it names the draft
            for name in ("pip", "pip3"):
                (draft / "python/bin" / name).write_text(PIP)
                (draft / "python/bin" / name).chmod(0o755)
    if git := shutil.which("git", path=":".join(machine.path)):
        _copy_author(git, draft, own)
    draft.rename(home)


def _copy_author(git: str, home: Path, own: Mapping[str, str]) -> None:
    """Git commits nothing without these. The rest of the owner's settings may hold tokens."""
    run = partial(subprocess.run, env=own, cwd="/", capture_output=True, timeout=10, check=True)
    for key in ("user.name", "user.email"):
        with suppress(OSError, subprocess.SubprocessError):
            value = run([git, "config", "--global", "--includes", key]).stdout[:-1]
            run([git, "config", "--file", home / ".gitconfig", "--", key, value])
