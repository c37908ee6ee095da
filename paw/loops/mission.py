"""Mission mode: plan in prd.json, wait for the owner, then work until every story passes."""

import json
import re
import zlib
from typing import Annotated

import msgspec
import trio
from msgspec import Meta, Struct
from msgspec.structs import replace

from paw.disk import replacing
from paw.errors import Forbidden, Invalid
from paw.governance import paths
from paw.journal.records import Closed, ModeSet, Nudged, Told
from paw.loops.modes import OFF, safety_gates
from paw.registry import Command, Mode, PromptPart
from paw.registry.gates import Continue, Gate, Moment, Stop
from paw.registry.turn import Answer, Turn

MISSION = "mission"
GO = ("go", "start", "confirm", "yes", "resume", "continue")
CONFIRM = "Say `/mission go` to carry it out, or say what to change."
PLAN_BYTES_MAX = 1_000_000
MENDS_MAX = 3
PROMPT = """\
You are on a mission, whose files are in {folder}: task.md, the plan in prd.json, and your notes \
in progress.txt. prd.json is {{"userStories": [{{"id": "1", "title": "…", "acceptanceCriteria": \
["…"], "passes": false}}]}}: small stories, in the order of doing. Until paw says that the user \
has confirmed the plan, only look around, ask and plan. Then do one story at a time: check its \
criteria, set its passes to true, note it in progress.txt, and report in a line."""


class Story(Struct, frozen=True, rename="camel"):
    id: str | int
    title: str = ""
    acceptance_criteria: tuple[str, ...] | str = ()
    passes: bool = False

    def __str__(self) -> str:
        return f"{self.id}: {self.title[:300]}"


class Plan(Struct, frozen=True, rename="camel"):
    user_stories: Annotated[tuple[Story, ...], Meta(min_length=1, max_length=500)]


class Mission(Struct, frozen=True):
    """The state of the mode, which is stored."""

    folder: str  # in the work folder
    confirmed: tuple[Story, ...] = ()  # the model can neither drop one of these nor ease it
    running_in: str = ""  # the message whose turn carries it out, so that a stop is a pause

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


async def command(turn: Turn, argument: str) -> Answer:
    word = argument.lower().rstrip(".!")
    if word in OFF:
        return Answer(
            "This chat is on no mission. Any files stay in missions/.", modes={MISSION: None}
        )
    if word not in ("", "status", *GO):
        return await _begin(turn, argument)
    if MISSION not in turn.states:
        return Answer("There is no mission. Start one with `/mission TASK`.")
    try:
        stories = await _stories(turn, mission := _mission(turn))
    except (Invalid, FileNotFoundError) as problem:
        return Answer(f"There is no usable plan yet. {_explained(problem)}")
    now = {replace(story, passes=False) for story in stories}
    if word in GO and any(replace(story, passes=False) not in now for story in mission.confirmed):
        text = f"The plan has changed since you confirmed it. {_listed(stories)}\n{CONFIRM}"
        return Answer(text, modes={MISSION: str(replace(mission, confirmed=()))})
    if word not in GO or not (left := [story for story in stories if not story.passes]):
        return Answer(_listed(stories))
    state = replace(mission, confirmed=stories, running_in=turn.message.id)
    return Answer(
        f"The user has confirmed the plan. {_order(left[0])}",
        modes={MISSION: str(state)},
        for_model=True,
    )


async def _begin(turn: Turn, task: str) -> Answer:
    slug = "-".join(re.findall(r"\w+", task.lower()[:40])[:5])
    mission = Mission(f"missions/{slug}-{zlib.crc32(turn.message.id.encode()):08x}")

    def write() -> None:
        real = paths.locate(paths.work_folder(turn.settings), mission.folder)
        with paths.folder_at(real, create=True) as folder, replacing(folder, "task.md") as file:
            file.write(f"{task}\n".encode())

    try:
        await trio.to_thread.run_sync(write)
    except (OSError, Forbidden) as error:
        return Answer(f"The mission's folder cannot be made: {error}")
    text = "What follows /mission is the task. Write prd.json for it, and then stop."
    return Answer(text, modes={MISSION: str(mission)}, for_model=True)


async def _check(moment: Moment) -> Stop | Continue | None:
    if moment.answer is None:
        return None
    turn, nudges = moment.turn, moment.course.nudged_by(MISSION)
    running = (mission := _mission(turn)).running_in == turn.message.id
    try:
        stories = await _stories(turn, mission)
    except (Invalid, FileNotFoundError) as problem:
        if isinstance(problem, FileNotFoundError) and not running:
            return None  # it may be asking the user something first
        if sum(not nudge.about for nudge in nudges) >= MENDS_MAX:
            return Stop(Closed("failed", "MISSION_PLAN", _explained(problem)))
        return Continue(Nudged(MISSION, f"{_explained(problem)} Mend it."))
    if not running:
        return Stop(
            Closed(),
            (Told(f"{_listed(stories)}\n{CONFIRM}"),),
        )
    passed = {str(story.id) for story in stories if story.passes}
    if not (left := [story for story in mission.confirmed if str(story.id) not in passed]):
        return Stop(
            Closed(),
            (
                ModeSet(MISSION),
                Told(f"The mission is complete: all {len(mission.confirmed)} stories pass."),
            ),
        )
    if why := _exhausted(turn, mission, left[0], nudges):
        return Stop(Closed("failed", "MISSION_STOPPED", f"{why} `/mission go` goes on."))
    done = f"{len(mission.confirmed) - len(left)} of {len(mission.confirmed)} stories pass."
    return Continue(
        Nudged(MISSION, _order(left[0]), reset=True, about=f"#{left[0].id}"),
        (Told(f"{done} Next is {left[0]}"),),
    )


def _exhausted(turn: Turn, mission: Mission, story: Story, nudges: list[Nudged]) -> str:
    limits = turn.settings.agent.loop
    first = next(other for other in mission.confirmed if not other.passes)
    tries = (story is first) + sum(nudge.about == f"#{story.id}" for nudge in nudges)
    if tries > limits.story_retries:
        return f"Story {story.id} does not pass after {tries} tries (loop.story_retries)."
    if len(nudges) + 1 >= max(limits.mission_rounds, len(mission.confirmed)):
        return f"The mission is not done after {len(nudges) + 1} rounds (loop.mission_rounds)."
    return ""


def _mission(turn: Turn) -> Mission:
    return msgspec.json.decode(turn.states[MISSION], type=Mission)


async def _stories(turn: Turn, mission: Mission) -> tuple[Story, ...]:
    name = f"{mission.folder}/prd.json"

    def read() -> bytes:
        with paths.file_at(paths.locate(paths.work_folder(turn.settings), name)) as file:
            return file.read(PLAN_BYTES_MAX + 1)

    try:
        if len(data := await trio.to_thread.run_sync(read)) > PLAN_BYTES_MAX:
            raise Invalid(f"{name} has more than {PLAN_BYTES_MAX:,} bytes.")
        stories = msgspec.convert(json.loads(data), Plan, strict=False).user_stories
    except FileNotFoundError:
        raise
    except (OSError, Forbidden, ValueError, msgspec.ValidationError, RecursionError) as error:
        raise Invalid(f"{name} cannot be used: {error}.") from None
    if len({str(story.id) for story in stories}) < len(stories):
        raise Invalid(f"Two stories in {name} have the same id.")
    return stories


def _explained(problem: Exception) -> str:
    return str(problem) if isinstance(problem, Invalid) else "prd.json is missing."


def _order(story: Story) -> str:
    given = story.acceptance_criteria
    criteria = "".join(f"\n- {line}" for line in ((given,) if isinstance(given, str) else given))
    return f"This story does not pass yet. Work on it.\n{story}{criteria}"


def _listed(stories: tuple[Story, ...]) -> str:
    return "\n".join(
        ["The plan:", *(f"- [{'x' if story.passes else ' '}] {story}" for story in stories)]
    )


def _prompt(turn: Turn) -> str:
    return PROMPT.format(folder=turn.settings.folder.files / _mission(turn).folder)


MODE = Mode(
    name=MISSION,
    commands=(
        Command(
            MISSION,
            "plan a task, and after `go` work through the plan; also `status` and `off`",
            command,
            converses=True,
        ),
    ),
    prompt_parts=(PromptPart(86, _prompt),),
    gates=lambda turn: [*safety_gates(turn), Gate(MISSION, 50, _check)],
)
