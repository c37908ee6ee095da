"""The policy: from what a call would do to allow, sandbox, ask or deny."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from paw.governance import paths
from paw.governance.case import Case
from paw.governance.effects import Effect
from paw.governance.entries import GRANTED
from paw.governance.rulebook import Rulebook
from paw.governance.sensitive import Locator
from paw.governance.verdict import Verdict, strictest
from paw.governance.views import Views
from paw.home.policy import NOBODY, Asker, PolicyFile, Rule
from paw.home.settings import Settings
from paw.journal.records import USUAL_TERMS, Lesson, Terms
from paw.sandbox.launcher import Confinement

GRANTS_KEPT = 16


def rule_of(lesson: Lesson, chat: str | None = None) -> dict[str, object]:
    learned = {"action": "allow", lesson.subject: lesson.pattern, "learned": True}
    return learned | ({"chat": chat} if chat else {})


class Compiled:
    """What holds for as long as `policy.yaml` and the work folder stay the same."""

    def __init__(self, policy: PolicyFile, root: str, owner: str) -> None:
        self.policy, self.root, self.locator = policy, root, Locator(owner)
        self._conditional = {n: rule for n, rule in policy.rules.items() if any(rule.narrowness)}
        plain = (pair for pair in policy.rules.items() if pair[0] not in self._conditional)
        self._plain = Views(Rulebook(root, owner, plain))
        self._others: dict[object, Views] = {}

    def views(self, granted: tuple[Lesson, ...], asker: Asker, settings: Settings) -> Views:
        """With the rules that come with a message, and those whose conditions are met now."""
        met: tuple[str, ...] = ()
        if self._conditional:
            now = datetime.now(settings.zone)
            met = tuple(n for n, rule in self._conditional.items() if rule.holds_for(asker, now))
        if not (granted or met):
            return self._plain
        if (granted, met) not in self._others:
            if len(self._others) >= GRANTS_KEPT:
                self._others.clear()
            base = self._plain.rules
            base = Rulebook(base.root, base.owner, ((n, self._conditional[n]) for n in met), base)
            self._others[granted, met] = Views(_taught(base, GRANTED, granted))
        return self._others[granted, met]


class Engine:
    def __init__(self, own_port: int) -> None:
        self._own_port = own_port
        self._compiled: Compiled | None = None

    def judge(
        self,
        settings: Settings,
        tool: str,
        effects: Sequence[Effect],
        chat: str | None = None,
        confinement: Confinement | None = None,
        terms: Terms = USUAL_TERMS,
        asker: Asker = NOBODY,
    ) -> Verdict:
        """The strictest ruling is the verdict. `confinement` is needed for a command."""
        root, known = paths.work_folder(settings), self._compiled
        if known is None or known.policy is not settings.policy or known.root != root:
            known = self._compiled = Compiled(settings.policy, root, paths.owner_home(settings))
        views = known.views(terms.granted, asker, settings)
        about = chat, confinement, self._own_port, terms, known.locator
        case = Case(settings, root, tool, effects, *about)
        top = strictest(rulings := case.rulings(views.rules))
        grant = None if top.decision == "deny" else case.grant(views)
        verdict = Verdict(
            top.decision, top.rule, top.reason, case.target, top.severity, grant=grant
        )
        if top.decision != "ask":
            return verdict
        asking = [ruling for ruling in rulings if ruling.decision == "ask"]
        narrow = tuple(dict.fromkeys(lesson for ruling in asking for lesson in ruling.exact))
        wide = tuple(dict.fromkeys(lesson for ruling in asking for lesson in ruling.lessons))
        exact = narrow if _answers(narrow, case, views.rules) else ()
        lessons = wide if wide != narrow and _answers(wide, case, views.rules) else exact
        reason = " ".join(list(dict.fromkeys(ruling.reason for ruling in asking))[:5])
        return replace(verdict, reason=reason, lessons=lessons, exact=exact)


def _answers(lessons: Sequence[Lesson], case: Case, rules: Rulebook) -> bool:
    """Rules are offered only if they can be stored, and this very call would then not ask."""
    if not lessons:
        return False
    try:
        taught = _taught(rules, "offered", lessons)
    except ValueError:
        return False
    return strictest(case.rulings(taught, teach=False)).decision in ("allow", "sandbox")


def _taught(rules: Rulebook, name: str, lessons: Iterable[Lesson]) -> Rulebook:
    learned = [(name, Rule.model_validate(rule_of(lesson))) for lesson in lessons]
    return Rulebook(rules.root, rules.owner, learned, rules)
