"""One run: a fresh home, the scripted model, one product, and steps that may each fail alone."""

import asyncio
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import model
from bench.install import executable
from bench.model import Json
from bench.namespace import unroutable_packets
from bench.products import PRODUCTS, write_json
from bench.rig import Rig, Step, StepError
from bench.wire import HOST


@dataclass(frozen=True)
class Settings:
    limits: str
    budget: float
    timeout: float
    env: dict[str, str]
    keep_home: bool


def tidy(value: Any) -> Any:
    if not isinstance(value, float):
        return value
    return None if math.isnan(value) else round(value, 2 if abs(value) < 100 else None)


def describe(error: Exception) -> str:
    text = str(error) if isinstance(error, StepError) else f"{type(error).__name__}: {error}"
    return " ".join(text.removesuffix(": ").split())[:300]


class Record:
    """The raw results of one run, saved after every step."""

    def __init__(self, product: str, limits: str, path: Path) -> None:
        self.path = path
        self.data: Json = {"product": product, "limits": limits, "cores": os.cpu_count()}
        self.data |= {"figures": {}, "load": {}, "failed": {}, "skipped": [], "errors": {}}

    def add(self, step: str, figures: Json) -> None:
        figures = {name: tidy(value) for name, value in figures.items()}
        self.data["figures"] |= figures
        self.data["load"][step] = round(os.getloadavg()[0], 1)
        self._note(step, json.dumps(figures, ensure_ascii=False))

    def fail(self, step: str, error: Exception) -> None:
        self.data["failed"][step] = describe(error)
        self._note(step, f"failed: {describe(error)}")

    def skip(self, step: str) -> None:
        self.data["skipped"].append(step)
        self._note(step, "skipped")

    def save(self) -> None:
        write_json(self.path, self.data)

    def _note(self, step: str, text: str) -> None:
        print(self.data["product"], step, text, file=sys.stderr, flush=True)
        self.save()


@contextmanager
def scripted_model() -> Iterator[int]:
    """Serve the model from a process of its own, and yield its port."""
    with subprocess.Popen([sys.executable, "-P", model.__file__], stdout=subprocess.PIPE) as server:
        assert server.stdout
        try:
            yield int(server.stdout.readline())
        finally:
            server.terminate()


async def attempt(rig: Rig, name: str, step: Step, record: Record) -> bool:
    """Run a step, and end the turns that it leaves behind. False if it failed."""
    before = asyncio.all_tasks()
    try:
        record.add(name, await step(rig))
    except NotImplementedError:
        record.skip(name)
    except Exception as error:  # whatever a product sends back, the other steps still run
        record.fail(name, error)
        return False
    finally:
        for task in (left := asyncio.all_tasks() - before):
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)
    return True


async def run(name: str, steps: dict[str, Step], settings: Settings, path: Path) -> Json:
    """Take a product through the steps. Its results go to ``path``, and its log beside them."""
    record, unroutable = Record(name, settings.limits, path), unroutable_packets()
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        scripted_model() as port,
    ):
        home, url = Path(scratch).resolve() / "home", f"http://{HOST}:{port}/v1"
        env, raised = {"TMPDIR": scratch} | settings.env, settings.limits == "raised"
        product = PRODUCTS[name](str(executable(name)), home, url, raised, env)
        rig = Rig(product, port, settings.budget, settings.timeout)
        try:
            home.mkdir()
            product.configure()
            product.workspace.mkdir(parents=True, exist_ok=True)
            rig.first_boot = await rig.start()
            sound = True
            for label, step in steps.items():
                if not (sound and rig.running):
                    await rig.restart()
                sound = await attempt(rig, label, step, record)
                if not rig.running:
                    rig.errors[f"the daemon was down after {label}"] += 1
        except (StepError, OSError, subprocess.SubprocessError) as error:
            record.fail("start", error)
        finally:
            await rig.stop()
            record.data["errors"] = dict(rig.errors.most_common(10))
            record.data["unroutable packets"] = unroutable_packets() - unroutable
            record.save()
            if (log := home / "daemon.log").exists():
                shutil.copy(log, path.with_suffix(".log"))
            if settings.keep_home:
                shutil.move(home, path.with_suffix(".home"))
    return record.data
