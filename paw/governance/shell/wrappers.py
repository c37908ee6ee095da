"""Finding the command that a wrapper runs, by the table in `rules/wrappers.yaml`."""

import functools
import re

from msgspec import Struct

from paw import builtin
from paw.governance.shell import variables
from paw.governance.shell.model import Spread, Word
from paw.governance.shell.notes import Notes, shown

Words = tuple[Word, ...]

INPUT = Spread("$@", False)
FIND_ACTIONS = frozenset({"-exec", "-execdir", "-ok", "-okdir"})
HELP = frozenset({"--help", "--version"})
NAMED = re.compile(r"[^$`=]*+=")


class Wrapper(Struct, frozen=True, forbid_unknown_fields=True):
    names: tuple[str, ...]
    example: str
    subcommand: str = ""
    flags: frozenset[str] = frozenset()
    valued: frozenset[str] = frozenset()
    attached: frozenset[str] = frozenset()
    stops: frozenset[str] = frozenset()
    script: frozenset[str] = frozenset()
    folder: frozenset[str] = frozenset()
    placeholder: frozenset[str] = frozenset()
    direct: frozenset[str] = frozenset()
    operands: int = 0
    assignments: bool = False
    appends: bool = False
    joins: bool = False
    shell: bool = False
    opaque: bool = False


class Wrapped(Struct):
    words: Words = ()
    script: Word | None = None  # text that is given to `sh -c`
    folder: Word | None = None


@functools.cache
def table() -> dict[str, Wrapper]:
    return {
        name: each for each in builtin.load("wrappers", tuple[Wrapper, ...]) for name in each.names
    }


def unwrap(wrapper: Wrapper, words: Words, notes: Notes) -> Wrapped:
    if wrapper.subcommand and all(word.text != wrapper.subcommand for word in words):
        if len(words) > 1 and not words[1].fixed:
            _undecided(words[0], notes)
        return Wrapped()
    if wrapper.opaque:
        notes.doubt(f"{shown(words[0].text)} runs commands in a way that cannot be followed")
    options, rest = _split(wrapper, words, notes)
    if rest is None:
        return Wrapped()
    found = Wrapped(rest)
    for option, value in options:
        if option in wrapper.script:
            found.script = value
        elif option in wrapper.folder:
            found.folder = value
        elif option in wrapper.placeholder:
            if value and not value.fixed:
                _undecided(words[0], notes)
            found.words = _filled(found.words, value.text if value else "{}")
    if wrapper.appends and rest and not (options and options[-1][0] in wrapper.placeholder):
        found.words = (*found.words, INPUT)  # a later option can cancel the placeholder
    if wrapper.joins and rest and not any(option in wrapper.direct for option, _ in options):
        found.words, found.script = (), joined(rest)
    if wrapper.shell and not rest and not found.script:
        notes.doubt(f"{shown(words[0].text)} starts a shell that reads commands from its input")
    return found


def joined(words: Words) -> Word:
    return Word(" ".join(word.text for word in words), all(word.fixed for word in words))


def find_actions(words: Words, notes: Notes) -> list[Words]:
    """The commands of `find -exec`. Any such word may start one, even in another's arguments."""
    actions, end = [], 0
    for place, word in enumerate(words):
        if word.text in FIND_ACTIONS:
            end = place + 1
            while end < len(words) and not _ends_action(words, end):
                end += 1
            notes.spend(end - place)
            actions.append(_filled(words[place + 1 : end], "{}"))
        elif place > max(end, 1) and _may_be_action(word, words[place - 1]):
            _undecided(words[0], notes)
    return [action for action in actions if action]


def _undecided(program: Word, notes: Notes) -> None:
    notes.doubt(f"what {shown(program.text)} runs is known only at run time")


def _may_be_action(word: Word, before: Word) -> bool:
    """Whether an unfixed word is neither a path nor the value of the test before it."""
    is_value = before.text.startswith("-") and not word.text.endswith(tuple(FIND_ACTIONS))
    return not (word.fixed or is_value or "/" in word.text) and word.text[0] in "$`{-"


def _ends_action(words: Words, place: int) -> bool:
    text = words[place].text
    return text == ";" or (text == "+" and words[place - 1].text == "{}")


def _filled(words: Words, placeholder: str) -> Words:
    return tuple([Spread(w.text, False) if placeholder in w.text else w for w in words])


def _split(
    wrapper: Wrapper, words: Words, notes: Notes
) -> tuple[list[tuple[str, Word | None]], Words | None]:
    """The wrapper's options, and the command after them, which is None if it runs none."""
    options: list[tuple[str, Word | None]] = []
    subcommand, operands, at, ended = wrapper.subcommand, wrapper.operands, 1, False
    while at < len(words):
        word = words[at]
        if word.text == "--" and not ended:
            ended = True
        elif word.text.startswith("-") and (not ended or word.text in {"-", *wrapper.script}):
            for option, value in _options(wrapper, word, words[0], notes):
                if option in wrapper.stops or option in HELP:
                    return options, None
                if value is None and _needs_value(wrapper, option) and at + 1 < len(words):
                    at += 1
                    options.append((option, words[at]))
                else:
                    options.append((option, value))
        elif subcommand:
            if word.text != subcommand and at == 1:
                return options, None
            subcommand, ended = "" if word.text == subcommand else subcommand, False
        elif operands:
            operands -= 1
            if not word.fixed and word.text[0] in "$`" and "/" not in word.text:
                _undecided(words[0], notes)
        elif wrapper.assignments and ("=" in word.text if word.fixed else NAMED.match(word.text)):
            variables.note_assignment(word, notes)
        else:
            break
        at += 1
    if any(isinstance(word, Spread) for word in words[1:at]):
        _undecided(words[0], notes)
    return options, words[at:]


def _needs_value(wrapper: Wrapper, option: str) -> bool:
    kinds = (wrapper.valued, wrapper.script, wrapper.folder, wrapper.placeholder)
    return option not in wrapper.attached and any(option in kind for kind in kinds)


def _options(
    wrapper: Wrapper, word: Word, program: Word, notes: Notes
) -> list[tuple[str, Word | None]]:
    """The options in one word, such as `-0n1` or `--signal=KILL`, each with its attached value."""
    found: list[tuple[str, Word | None]] = []
    if word.text.startswith("--") or word.text == "-":
        option, equals, value = word.text.partition("=")
        found.append((option, Word(value, word.fixed) if equals else None))
    else:
        for place, letter in enumerate(word.text[1:], 2):
            option = f"-{letter}"
            if option in wrapper.attached or _needs_value(wrapper, option):
                value = word.text[place:]
                if value.startswith(("$", "`")) and not word.fixed:  # if empty, it takes the next
                    _undecided(program, notes)
                found.append((option, Word(value, word.fixed) if value else None))
                break
            found.append((option, None))
    known = (wrapper.flags, wrapper.attached, wrapper.direct, wrapper.stops, HELP)
    for option, _ in found:
        if not any(option in kind for kind in known) and not _needs_value(wrapper, option):
            notes.doubt(f"the option {shown(option)} of {shown(program.text)} is not known")
            break
    return found
