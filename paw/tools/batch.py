"""Several calls in one. Each step passes the gate by itself, after its placeholders are filled."""

import re
import shlex
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from paw.governance.effects import Reads
from paw.governance.paths import file_at
from paw.text import TRUNCATED
from paw.tools.tool import OUTPUT_BYTES_MAX, Arguments, Output, Scope, ToolError, tool

STEPS_MAX = 50
FILE_BYTES_MAX = 1_000_000
TEXT_CHARS_MAX = 1_000_000

_PLACEHOLDER = re.compile(r"\$\{((?:args|steps)(?:\.[\w-]+)+)\}")
_QUOTES = re.compile(r"""\\.|'[^']*('|$)|"(?:\\.|[^"\\])*("|$)""", re.DOTALL)
# After these, bash reads quotes in other ways, or evaluates what is in them.
_INTRICATE = re.compile(r"(?<!<)<<(?!<)|`|(?<![\w$=/])#|\$\[|\$\{(?!\w+\})|\(\(|\[\[|\$'|[$\\]\Z")
_READ_TWICE = re.compile(r"(?<![\w-])(?:eval|(?:ba|da|z|k)?sh(?: +-\w+)* +-\w*c)\s")
_INTRICATE_IN_QUOTES = re.compile(r"`|\$[(\[]|\$\{(?!\w+\})")


class Batch(Arguments, frozen=True):
    """Run up to 50 tool calls in order. Each action is {"tool_name", "arguments"}, listed here or
    in a JSON file. Arguments may hold ${args.NAME} and ${steps.N.text}, with N from 0.
    """

    actions: list[dict[str, Any]] | str | None = None
    file_path: str = ""
    args: dict[str, Any] | None = None
    stop_on_error: bool = True
    last_only: bool = False
    maxstep: Annotated[int, Meta(ge=1)] = 500


class Action(Struct):
    tool_name: str = ""
    arguments: dict[str, Any] = {}
    tool: str = ""  # the short spellings
    args: dict[str, Any] = {}
    stop_on_error: bool | None = None


class Listed(Struct):
    actions: list[Action]


@tool(
    Batch,
    effects=lambda call: [Reads(call.file_path)] if call.file_path else [],
    has_steps=True,
    rank="on_demand",
)
async def run_tool_batch(call: Batch, scope: Scope) -> Output:
    actions = await _actions(call, scope)
    values: dict[str, Any] = {"args": call.args or {}, "steps": {}}
    results, reports = [], []
    for index, action in enumerate(actions[: call.maxstep]):
        name = action.tool_name or action.tool
        stop = call.stop_on_error if action.stop_on_error is None else action.stop_on_error
        try:
            arguments = _filled(action.arguments or action.args, values)
        except ToolError as error:
            reports.append(f"[step {index}: {name}, not run] {error}")
            if stop:
                break
            values["steps"][str(index)] = {"text": "", "ok": False}
            continue
        result = await scope.caller.step(index, name, msgspec.json.encode(arguments).decode())
        results.append(result)
        values["steps"][str(index)] = {"text": result.output, "ok": result.state == "success"}
        reports.append(f"[step {index}: {name}, {result.state}]\n{result.output}")
        if stop and (result.state != "success" or result.failed):
            break
    reports = reports[-1:] if call.last_only else reports
    share = OUTPUT_BYTES_MAX // len(reports) - 50
    if sum(map(len, reports)) > OUTPUT_BYTES_MAX:  # so that the last steps are not cut off whole
        reports = [r if len(r) <= share else f"{r[:share]}\n{TRUNCATED}" for r in reports]
    if skipped := len(actions) - len(values["steps"]):
        reports.append(f"[paw] {skipped} of {len(actions)} steps were not run.")
    images = tuple(image for result in results for image in result.images)
    files = tuple(file for result in results for file in result.files)
    vouches = bool(results) and all(result.vouches for result in results)
    return Output("\n\n".join(reports), images, files, vouches)


async def _actions(call: Batch, scope: Scope) -> list[Action]:
    def read() -> str:
        with file_at(scope.real(call.file_path)) as file:
            if len(data := file.read(FILE_BYTES_MAX + 1)) > FILE_BYTES_MAX:
                raise ToolError(f"{call.file_path} is over {FILE_BYTES_MAX:,} bytes.")
            return data.decode("utf-8-sig", "replace")

    if bool(call.file_path) == bool(call.actions):
        raise ToolError("Give either actions or file_path.")
    given = await scope.read(read) if call.file_path else call.actions
    try:
        data = msgspec.json.decode(given) if isinstance(given, str) else given
        found: list[Action] | Listed = msgspec.convert(data, list[Action] | Listed)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ToolError(f"The actions are not valid: {error}") from None
    actions = found.actions if isinstance(found, Listed) else found
    if not 0 < len(actions) <= STEPS_MAX:
        raise ToolError(f"A batch has 1 to {STEPS_MAX} steps.")
    return actions


def _filled(arguments: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    def look_up(path: str) -> Any:
        value: Any = values
        for key in path.split("."):
            if not isinstance(value, dict) or key not in value:
                raise ToolError(f"${{{path}}} has no value.")
            value = value[key]
        return value

    def fill(name: str, given: object) -> object:
        if not isinstance(given, str):
            return given
        if name != "command" and (whole := _PLACEHOLDER.fullmatch(given)):
            return look_up(whole[1])
        text, (first, *rest) = "", _PLACEHOLDER.split(given)
        for literal, path in zip([first, *rest[1::2]], [*rest[::2], None], strict=True):
            text += literal
            if path is not None:
                value = str(look_up(path))
                text += _quoted_after(text, value.rstrip("\n")) if name == "command" else value
            if len(text) > TEXT_CHARS_MAX:
                raise ToolError(f"{name} would have over {TEXT_CHARS_MAX:,} characters.")
        return text

    return {name: fill(name, given) for name, given in arguments.items()}


def _quoted_after(command: str, value: str) -> str:
    """In a command, a value stays one piece of text, inside whichever quotes are open."""
    quoted = list(_QUOTES.finditer(command))
    bare = _QUOTES.sub(lambda q: q[0][0].replace("\\", "_"), command)
    nested = any(q[0][0] == '"' and _INTRICATE_IN_QUOTES.search(q[0]) for q in quoted)
    if nested or _INTRICATE.search(bare) or _READ_TWICE.search(bare):
        raise ToolError(
            "A placeholder cannot be quoted safely after a heredoc, comment, eval, sh -c or nested "
            "expansion. Set a variable from it first, as in v=${args.NAME}; and use that."
        )
    last = quoted[-1] if quoted else None
    open_quote = last[0][0] if last is not None and "" in (last[1], last[2]) else ""
    return f"{open_quote}{shlex.quote(value)}{open_quote}"
