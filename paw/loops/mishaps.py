"""Gates for what goes wrong with a model's answer. They hold in every mode."""

from paw.journal.records import Closed, Nudged
from paw.registry.gates import Continue, Gate, Moment, Stop

CUT_OFFS_MAX = 3
NO_ANSWER = {
    "length": "The model reached its length limit before it answered.",
    "content_filter": "The provider's content filter stopped the answer.",
}


async def empty_answer(moment: Moment) -> Stop | Continue | None:
    if moment.answer is None or moment.answer.text.strip():
        return None
    course = moment.course
    about = str(course.ran.total())  # once for each stretch of work
    again = any(nudge.about == about for nudge in course.nudged_by("empty_answer"))
    if not (again or moment.finish in NO_ANSWER):
        return Continue(
            Nudged("empty_answer", "Your answer was empty. Answer the user now.", about=about)
        )
    why = NO_ANSWER.get(moment.finish, "The model gave an empty answer, twice.")
    ran = ", ".join(f"{name} ×{count}" for name, count in course.ran.items() if count)
    return Stop(Closed("failed", "EMPTY_ANSWER", f"{why} It had run: {ran}." if ran else why))


async def cut_off(moment: Moment) -> Stop | None:
    if moment.course.cut_offs < CUT_OFFS_MAX:
        return None
    why = (
        f"Stopped, since the model's length limit cut off {CUT_OFFS_MAX} calls. "
        "Raise its max_output_tokens."
    )
    return Stop(Closed("failed", "CALL_CUT_OFF", why))


GATES = (Gate("empty_answer", -2, empty_answer), Gate("cut_off", -1, cut_off))
