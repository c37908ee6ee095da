"""Matching a simple command against `rules/commands.yaml`."""

import functools
import posixpath
import re
from itertools import islice
from typing import Literal

from msgspec import Struct

from paw import builtin
from paw.governance.shell import places
from paw.governance.shell.model import Finding, Severity, Simple, Word

MOST_PATHS = 2_000
VERSION = re.compile(r"(?<=[a-z])(?:[0-9.]{1,8}|\.[a-z0-9]{1,12})\Z")
BLANK = re.compile(r"\s")


class Condition(Struct, frozen=True, forbid_unknown_fields=True):
    programs: tuple[str, ...] = ()
    arguments: str = ""
    unless: str = ""
    fed_by: str = ""
    typed: str = ""
    opens: str = ""
    writes: str = ""
    output: Literal["redirects", "of=", "last", "all"] = "redirects"
    empties: Literal["system", "work"] | None = None
    multiplies: bool = False


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    reason: str
    severity: Severity
    when: tuple[Condition, ...]
    matches: tuple[str, ...]
    misses: tuple[str, ...]
    always: Literal["deny", "ask"] | None = None


class Rules(Struct, frozen=True, forbid_unknown_fields=True):
    system_folders: tuple[str, ...]
    rules: tuple[Rule, ...]


class Setting(Struct, frozen=True):
    folder: str | None  # where the command runs, if that is known
    cwd: str  # where the script starts
    work_folder: str
    home: str
    project: str


def findings(
    command: Simple, cwd: str, work_folder: str, home: str, project: str = ""
) -> tuple[Finding, ...]:
    """The rules that the command matches. The file system is not consulted."""
    index, program = _index(), command.program
    conditions = index.get(program) or index.get(VERSION.sub("", program)) or index[""]
    setting = Setting(places.folder_of(command, cwd, home), cwd, work_folder, home, project)
    found = {finding: None for each, finding in conditions if _holds(each, command, setting)}
    return tuple(found)


@functools.cache
def _index() -> dict[str, list[tuple[Condition, Finding]]]:
    """The conditions to try for each program, and under "" those for any other."""
    pairs = [
        (condition, Finding(rule.id, rule.reason, rule.severity, rule.always))
        for rule in builtin.load("commands", Rules).rules
        for condition in rule.when
    ]
    return {
        name: [pair for pair in pairs if name in pair[0].programs or not pair[0].programs]
        for name in {"", *(name for condition, _ in pairs for name in condition.programs)}
    }


@functools.cache
def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.VERBOSE)


def _holds(when: Condition, command: Simple, setting: Setting) -> bool:
    if when.multiplies and not command.multiplies:
        return False
    if when.typed and not _pattern(when.typed).search(command.source):
        return False
    if when.fed_by and not any(
        _pattern(when.fed_by).match(_line(words[:3])) for words in command.feeders
    ):
        return False
    if when.arguments and not _pattern(when.arguments).match(_line(command.words[1:])):
        return False
    if when.unless and _pattern(when.unless).match(_line(command.words[1:])):
        return False
    if when.opens and not any(
        _pattern(when.opens).match(each.target.text)
        for each in command.redirects
        if not each.operator.startswith("<<")
    ):
        return False
    if when.writes and not _writes(when, command, setting):
        return False
    return not when.empties or _empties(when, command, setting)


def _line(words: tuple[Word, ...]) -> str:
    """Each word followed by a space, with `_` for the blanks inside a word."""
    return BLANK.sub("_", "".join([f"{word.text}\0" for word in words])).replace("\0", " ")


def _writes(when: Condition, command: Simple, setting: Setting) -> bool:
    arguments = command.words[1:]
    if when.output == "redirects":
        targets = [each.target for each in command.redirects if ">" in each.operator]
    elif when.output == "of=":
        targets = [Word(w.text[3:], w.fixed) for w in arguments if w.text.startswith("of=")]
    else:
        targets = [word for word in arguments if not word.text.startswith("-")]
    return any(
        _pattern(when.writes).match(path)
        for word in (targets[-1:] if when.output == "last" else targets)
        for path in places.resolve(word, setting.folder, setting.home) or [word.text]
    )


def _empties(when: Condition, command: Simple, setting: Setting) -> bool:
    work = posixpath.normpath(setting.work_folder)
    folders: tuple[str, ...] = tuple({work, setting.project or work})
    words, starts = places.emptied(command), [setting.folder]
    if words and when.empties == "work":
        starts += places.possible_folders(command, setting.cwd, setting.home)
    if when.empties == "system":
        system = builtin.load("commands", Rules).system_folders
        folders = (posixpath.normpath(setting.home), *(each for each in system if each != work))
    paths = (
        (path, not word.fixed)
        for start in dict.fromkeys(starts)
        for word in words
        for path in places.resolve(word, start, setting.home)
    )
    return any(
        places.covers(path, globs, folder)
        for path, globs in islice(paths, MOST_PATHS)
        for folder in folders
    )
