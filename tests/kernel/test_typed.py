"""Which messages an address takes, for mypy and at run time."""

import functools
import gc
import re
import subprocess
import sys
import weakref
from typing import Annotated, Generic, Never, TypeVar

import pytest
from msgspec import Meta, Struct

from actors import Actor, Ended, Reply
from supervisors import Child
from tests.kernel.helpers import REPOSITORY, Crash, Echo, Note, child

T = TypeVar("T")

USES = """
from typing import assert_type

from msgspec import Struct

from actors import Actor, Ref, Reply, Task
from supervisors import Child, Keyed

class Say(Struct, frozen=True):
    reply: Reply[int]
    text: str

class Hush(Struct, frozen=True): ...

class Foreign(Struct, frozen=True):
    reply: Reply[int]

async def length(text: str) -> int:
    return len(text)

async def other(me: Actor[Foreign]) -> None: ...

async def talker(me: Actor[Say | Hush], volume: int) -> None:
    assert_type(await me.receive(), Say | Hush)
    assert_type(me.spawn(length, "x"), Task[int])
    me.spawn(length, 1)  # rejected
    async for message in me:
        message.text  # rejected
        if isinstance(message, Say):
            message.reply.send(1)
            message.reply.send("one")  # rejected
            me.delegate(message.reply, length, "x")
            me.delegate(message.reply, length)  # rejected
            message.text = "changed"  # rejected

async def main() -> None:
    child = Child(talker, 11)
    Child(talker, "loud")  # rejected
    Child(talker)  # rejected
    ref = child.ref
    assert_type(await ref.ask(Say, "hello", within=5), int)
    text: str = await ref.ask(Say, "hello", within=5)  # rejected
    await ref.ask(Say, 3, within=5)  # rejected
    await ref.ask(Say, within=5)  # rejected
    await ref.ask(Say, "hello")  # rejected
    await ref.ask(Foreign, within=5)  # rejected
    await ref.send(Hush())
    await ref.send("hush")  # rejected
    ref.send_nowait(Hush)  # rejected
    narrow: Ref[Hush] = ref
    wide: Ref[Say | Hush] = narrow  # rejected
    await child.swap(talker, 12)
    await child.swap(other)  # rejected

    def make(volume: int) -> Child[Say | Hush]:
        return Child(talker, volume)

    assert_type(Keyed(make)[1].ref, Ref[Say | Hush])
    Keyed(make)["one"]  # rejected
"""


def test_typed(tmp_path):
    (tmp_path / "uses.py").write_text(USES)
    mypy = [sys.executable, "-m", "mypy", "--strict", "--cache-dir=.mypy_cache/uses"]
    done = subprocess.run(
        [*mypy, tmp_path / "uses.py"], cwd=REPOSITORY, capture_output=True, text=True, check=False
    )
    rejected = {int(line) for line in re.findall(r"uses\.py:(\d+): error", done.stdout)}
    marked = {n for n, line in enumerate(USES.split("\n"), 1) if line.endswith("# rejected")}
    assert rejected == marked, done.stdout + done.stderr


async def anything(me): ...


class Foreign(Struct, frozen=True):
    reply: object = None


class Thawed(Struct): ...


class Listed(Struct, frozen=True):
    items: list[int] | None = None


class Inherited(Listed, frozen=True): ...


class Quoted(Struct, frozen=True):
    items: "dict[str, int] | None" = None


class Constrained(Struct, frozen=True):
    items: Annotated[set[int], Meta(max_length=3)] = frozenset()


class Box(Struct, Generic[T], frozen=True):
    reply: Reply[list[T]]
    unknown: "OnlyForTypeCheckers"  # noqa: F821


@pytest.mark.parametrize("message", ["text", Note, Foreign(), Ended(None)], ids=repr)
async def test_foreign_messages_are_rejected(log, autojump_clock, message):
    a = child(log)
    with pytest.raises(TypeError):
        a.ref.send_nowait(message)
    with pytest.raises(TypeError):
        await a.ref.send(message)
    with pytest.raises(TypeError):
        await a.ref.ask(lambda reply: message, within=1)
    assert a.snapshot().accepted == 0


@pytest.mark.parametrize("kind", [Thawed, Listed, Inherited, Quoted, Constrained])
def test_mutable_messages_are_rejected(kind):
    with pytest.raises(TypeError, match=r"frozen|immutable"):
        Child(anything).ref.send_nowait(kind())


async def plain(me: Actor[Note | Echo], other=None): ...
async def quoted(me: "Actor[Note]", other: "OnlyForTypeCheckers" = None): ...  # noqa: F821
async def silent(me: Actor[Never]): ...
async def generic(me: Actor[T]): ...
async def boxed(me: Actor[Box[int]]): ...


class Service:
    async def method(self, me: Actor[Note]): ...

    @classmethod
    async def of_class(cls, me: Actor[Note]): ...


@pytest.mark.parametrize(
    ("body", "taken"),
    [
        (plain, [Note]),
        (quoted, [Note]),
        (functools.partial(plain, other=1), [Note]),
        (Service().method, [Note]),
        (Service.of_class, [Note]),
        (boxed, [Box]),
        (silent, []),
        (generic, [Note, Crash, Box]),
        (anything, [Note, Crash, Box]),
    ],
)
def test_the_protocol_is_read_from_the_annotation(body, taken):
    ref = Child(body, name="a").ref
    for message in (Note(1), Crash(), Box(None, None)):
        if type(message) in taken:
            ref.send_nowait(message)
        else:
            with pytest.raises(TypeError):
                ref.send_nowait(message)


def test_a_body_is_not_kept_after_its_child():
    async def closure(me: Actor[Note]): ...

    Child(closure)
    alive = weakref.ref(closure)
    del closure
    gc.collect()
    assert alive() is None
