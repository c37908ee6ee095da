"""What is shipped installs, and runs away from the checkout."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.outside import need

ROOT = Path(__file__).parents[2]
UV = shutil.which("uv", path=ROOT / ".tools/bin") or shutil.which("uv")


def run(*argv, cwd, **options):
    done = subprocess.run(
        argv, cwd=cwd, input="", capture_output=True, text=True, check=False, timeout=900, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def git_url(_):
    need("git", shutil.which("git") and (ROOT / ".git").exists())
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_paw_answers(stopped, tmp_path, source):
    need("uv", UV)
    venv = tmp_path / "venv"
    run(UV, "venv", "--python", sys.executable, venv, cwd=tmp_path)
    run(UV, "pip", "install", "--python", venv, source(tmp_path), cwd=tmp_path)
    stopped.environment.pop("PYTHONPATH", None)
    paw = {"cwd": tmp_path, "env": stopped.environment}
    assert run(venv / "bin/paw", "ask", "hello", **paw) == "echo: hello\n"
    assert run(venv / "bin/paw", "stop", **paw) == "Stopped.\n"
    setup = subprocess.run(
        [venv / "bin/paw", "setup", "-m", "local:a/b/c.gguf"],
        capture_output=True,
        check=False,
        **paw,
    )
    assert b"`local` extra" in setup.stderr


def test_the_lock_file_names_no_index_but_pypi():
    text = (ROOT / "uv.lock").read_text()
    sources = [package["source"] for package in tomllib.loads(text)["package"]]
    assert [s for s in sources if s != {"registry": "https://pypi.org/simple"}] == [
        {"editable": "."}
    ]
    assert set(re.findall(r"://([^/]*)", text)) == {"pypi.org", "files.pythonhosted.org"}
