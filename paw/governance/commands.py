"""Judging a shell command, one simple command at a time."""

import re

from msgspec import Struct
from msgspec.structs import replace

from paw import builtin
from paw.governance import shell
from paw.governance.entries import GRANTED, Entry, decisive
from paw.governance.rulebook import UNKNOWN, Rulebook
from paw.governance.shell.detectors import VERSION
from paw.governance.verdict import Ruling
from paw.journal.records import Lesson

CONFINED = Ruling("sandbox", "fallback", "Nothing speaks against it, and it runs confined.")
LESSON_CHARS_MAX = 2000

ASKED_AT = {
    "strict": ("low", "medium", "high", "critical"),
    "auto": ("low", "medium", "high", "critical"),
    "smart": ("medium", "high", "critical"),
    "off": (),
}


class NeverWidened(Struct, frozen=True):
    reason: str
    programs: frozenset[str]
    matches: tuple[str, ...]
    misses: tuple[str, ...]


class Commands(Struct, frozen=True):
    rules: Rulebook
    chat: str | None
    level: str
    root: str
    project: str
    owner: str

    def judge(self, text: str, parsed: shell.Parsed, cwd: str) -> list[Ruling]:
        whole = list(self.rules.named("command", text.strip()))
        exact = (Lesson("command", text.strip()),) if len(text) <= LESSON_CHARS_MAX else ()
        rulings: list[Ruling] = []
        for command in parsed.commands:
            rulings += self._judge_simple(command, cwd, whole, exact)
        entry = decisive(whole, self.chat)
        if entry is not None and entry.rule.action != "allow":
            rulings.append(entry.ruling())
        # What cannot be read could be what a rule denies, so nothing learned answers for it.
        lifted = entry is not None and not (entry.rule.learned and self.rules.denies_runs)
        if parsed.unclear and not lifted:
            reason = f"paw cannot tell what it would run: {parsed.unclear[0].rstrip('.')}."
            lessons = () if self.rules.denies_runs else exact
            rulings.append(Ruling("ask", "builtin:unclear", reason, "high", lessons, lessons))
        return [*rulings, CONFINED]  # of equally strict rulings, the first is named

    def holder_of_secrets(self, parsed: shell.Parsed) -> Entry | None:
        """The rule that grants secrets to this command, if it is one program and nothing else."""
        if not parsed.plain:
            return None
        entries = self.rules.on_words([word.text for word in parsed.commands[0].words])
        return decisive((entry for entry in entries if entry.rule.secrets), self.chat)

    def _judge_simple(
        self, command: shell.Simple, cwd: str, whole: list[Entry], exact: tuple[Lesson, ...]
    ) -> list[Ruling]:
        found = shell.findings(command, cwd, self.root, self.owner, self.project)
        rulings = [
            Ruling(f.always, f"builtin:{f.rule}", f.reason, f.severity) for f in found if f.always
        ]
        words = [word.text if word.fixed else UNKNOWN for word in command.words]
        if words and words[0] == UNKNOWN:  # as in ~/bin/tool; if it has no name, it is unclear
            words[0] = f"?/{command.words[0].text.rpartition('/')[2]}"
        # A learned `git push origin *` was no leave to add --force.
        grave = any(each.severity in ("high", "critical") for each in found if not each.always)
        matching = self.rules.on_words(words) if words else ()
        counting = (each for each in matching if not (grave and _is_learned_leave(each)))
        entry = decisive([*whole, *counting], self.chat)
        if entry is not None and entry.rule.action == "deny":
            return [*rulings, entry.ruling()]
        if UNKNOWN in words:
            rulings += self._doubts(words, entry, exact)
        if entry is not None and entry.rule.action == "allow":
            return [replace(entry.ruling(), decision="sandbox"), *rulings]
        asking = [entry.ruling()] if entry else self._guards(found)
        lessons = _widened(words) or exact if asking and not grave else exact
        return [*rulings, *(replace(r, lessons=lessons, exact=exact) for r in asking)]

    def _guards(self, found: tuple[shell.Finding, ...]) -> list[Ruling]:
        asking = (f for f in found if not f.always and f.severity in ASKED_AT[self.level])
        return [Ruling("ask", f"guard:{f.rule}", f.reason, f.severity) for f in asking]

    def _doubts(
        self, words: list[str], entry: Entry | None, exact: tuple[Lesson, ...]
    ) -> list[Ruling]:
        for other in self.rules.might_restrain(words):
            beaten = entry is not None and decisive([entry, other], self.chat) is entry
            if other.rule.chat in (None, self.chat) and not beaten:
                reason = f"Its arguments are not known yet, and could match {other.rule.pattern}."
                lessons = () if other.is_written_deny else exact
                return [Ruling("ask", f"policy:{other.name}", reason, "medium", lessons, lessons)]
        return []


def _is_learned_leave(entry: Entry) -> bool:
    return entry.rule.action == "allow" and entry.rule.learned and entry.name != GRANTED


def _widened(words: list[str]) -> tuple[Lesson, ...]:
    """The program, its subcommands and a `*`; never the program alone, or one that destroys."""
    if not words or not re.fullmatch(r"[\w.+-]+", words[0]):
        return ()
    if words[1:] and words[1].startswith("-"):  # any subcommand could follow `git -C`
        return ()
    names = {words[0].lower(), VERSION.sub("", words[0].lower())}
    if any(names & group.programs for group in builtin.load("learning", tuple[NeverWidened, ...])):
        return ()
    kept = words[:1]
    for word in words[1:3]:
        if not re.fullmatch(r"-{0,2}[A-Za-z][\w-]*", word):
            break
        kept.append(word)
    return (Lesson("run", " ".join([*kept, "*"])),) if kept[1:] else ()
