"""The steps that an agent asks its turn to take: calling the model, and running tools."""

from collections.abc import Sequence

from paw.journal.records import Call, Closed, Event, Notice, Replied, Returned, Told
from paw.reasoning.port import Prompt
from paw.registry import gates
from paw.registry.gates import Continue, Course, Gate, Moment, Stop
from paw.registry.turn import Turn
from paw.turn.asking import Asking
from paw.turn.calls import Calls
from paw.turn.services import Progress, Session

CUT_SHORT = {
    "length": "The answer was cut off at the model's length limit.",
    "content_filter": "The answer was cut off by the provider's content filter.",
}


class Steps:
    def __init__(
        self, turn: Turn, progress: Progress, ruling: Sequence[Gate], calls: Calls, session: Session
    ) -> None:
        self._turn, self._gates, self._calls, self._session = turn, ruling, calls, session
        self._course, self._asking = Course(progress.records), Asking(turn, session)
        self.outcome = Closed()

    async def think(self, prompt: Prompt) -> Replied:
        """Asks until the model makes calls or the turn is to end."""
        self._record(*map(Notice, (*self._turn.notices, *prompt.hints)))
        self._record(*(Notice(text, recalled=True) for text in self._turn.recalled))
        self._record(*map(Told, self._turn.warnings))
        self._turn.notices, self._turn.recalled, self._turn.warnings = [], [], []
        while True:
            if stop := await self._rule(Moment(self._turn, self._course)):
                if not stop.last_words:
                    return Replied()
                self._record(Notice(stop.last_words))
                return (await self._ask(prompt, may_call=False))[0]
            replied, finish = await self._ask(prompt, may_call=prompt.may_call)
            if replied.calls:
                return replied
            note = CUT_SHORT.get(finish, "")
            self.outcome = Closed("completed", finish if note else "", note)
            await self._rule(Moment(self._turn, self._course, replied, finish))
            if not self._course.just_nudged:
                return replied

    async def act(
        self, calls: Sequence[Call], earlier: Progress | None = None
    ) -> Sequence[Returned]:
        results = await self._calls.run(calls, earlier)
        for result in results:
            self._course.apply(result)
        return results

    async def _ask(self, prompt: Prompt, *, may_call: bool) -> tuple[Replied, str]:
        nudges = self._course.nudges
        signal = nudges[-1].signal if nudges else ""
        replied, finish = await self._asking.ask(prompt, signal, may_call=may_call)
        self._record(replied)
        self._turn.window = replied.window
        self._turn.reply = self._turn.reply if replied.quiet else replied.text
        return replied, finish

    async def _rule(self, moment: Moment) -> Stop | None:
        if moment.answer is None:
            await self._session.write()  # so that what has been spent is on record
        match verdict := await gates.rule(self._gates, moment):
            case Continue(nudge, events) if not self._course.just_nudged:
                self._record(*events, nudge)
            case Stop(outcome, events):
                self._record(*events)
                self.outcome = outcome
                return verdict
        return None

    def _record(self, *events: Event) -> None:
        self._session.defer(events)
        for event in events:
            self._course.apply(event)
