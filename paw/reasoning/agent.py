"""An AgentScope agent for one turn. It holds no callable, so nothing can bypass the gate.

Its context is that turn alone. Earlier turns stay in the transcript, already encoded, which is
what keeps a long chat as fast as a short one.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from agentscope.agent import Agent, InjectionConfig, ReActConfig
from agentscope.event import ExternalExecutionResultEvent
from agentscope.message import (
    HintBlock,
    Msg,
    TextBlock,
    ToolCallBlock,
    ToolCallState,
    ToolResultBlock,
    ToolResultState,
    UserMsg,
)
from agentscope.middleware import MiddlewareBase
from agentscope.model import ChatModelBase, ChatResponse, ChatUsage
from agentscope.state import AgentState
from agentscope.tool import ToolChoice, Toolkit

from paw.journal.records import Call, Replied
from paw.models.exchange import ToolSchema
from paw.reasoning.bridge import Bridge
from paw.reasoning.port import Brief, Prompt, World


class OfferedTools(Toolkit):
    """Has schemas to offer, and nothing to run."""

    def __init__(self, schemas: tuple[ToolSchema, ...]) -> None:
        self._schemas = schemas

    async def get_tool_schemas(self, *_: Any, **__: Any) -> list[Any]:
        return list(self._schemas)

    async def get_tool(self, name: str) -> None:
        return None

    async def get_skill_instructions(self, *_: Any, **__: Any) -> None:
        return None

    async def remove_tool(self, tool_name: str | list[str]) -> None:
        return None


class KeepContext(MiddlewareBase):
    """The transcript decides what fits the window, so the agent neither counts nor compresses."""

    async def on_compress_context(self, *_: Any, **__: Any) -> None:
        return None


class TurnModel(ChatModelBase):
    def __init__(self, step: Callable[..., Any]) -> None:
        self.model, self.stream, self.max_retries, self._step = "paw", False, 0, step

    async def _call_api(
        self,
        model_name: str,
        messages: list[Msg],
        tools: list[dict[str, Any]] | None = None,
        tool_choice: ToolChoice | None = None,
        **_: Any,
    ) -> ChatResponse:
        return cast(ChatResponse, await self._step(messages, tools or [], tool_choice))


class Reasoner:
    def __init__(self, brief: Brief) -> None:
        self._brief, self._bridge = brief, Bridge()
        self._steps = 0
        self._calls: dict[str, Call] = {}  # by ids of our own: a provider's may repeat
        self._told: set[str] = set()
        self._world: World
        self._agent = Agent(
            name=brief.name,
            system_prompt=brief.system,
            model=TurnModel(self._step),
            toolkit=OfferedTools(brief.tools),
            middlewares=[KeepContext(), *cast(list[MiddlewareBase], brief.middlewares)],
            state=AgentState(context=[UserMsg("user", brief.question)]),
            injection_config=InjectionConfig(inject_runtime_state=False),
            react_config=ReActConfig(
                max_iters=sys.maxsize,  # the gates decide
                interruption_raise_cancelled_error=True,
            ),
        )

    async def run(self, world: World) -> None:
        self._world = world
        await self._bridge.run(self._reply())

    async def _reply(self) -> None:
        agent, resume = self._agent, None
        while True:
            await agent.reply(resume)
            if not (parked := agent.state.get_awaiting_tool_calls(agent.name)):
                return
            calls = [self._calls.pop(block.id) for block in parked]
            results = await self._bridge.in_trio(partial(self._world.act, calls))
            blocks = [
                ToolResultBlock(
                    id=b.id, name=b.name, output=r.output, state=ToolResultState(r.state)
                )
                for b, r in zip(parked, results, strict=True)
            ]
            agent.state.cur_iter += 1  # it does not count a round that it was parked for
            resume = ExternalExecutionResultEvent(
                reply_id=agent.state.reply_id, execution_results=blocks
            )

    async def _step(
        self, messages: list[Msg], tools: list[dict[str, Any]], choice: ToolChoice | None
    ) -> ChatResponse:
        system, may_call = messages[0].get_text_content() or "", not choice or choice.mode != "none"
        prompt = Prompt(system, tuple(tools), self._new_hints(messages), may_call)
        return self._response(await self._bridge.in_trio(partial(self._world.think, prompt)))

    def _new_hints(self, messages: list[Msg]) -> tuple[str, ...]:
        blocks = [block for message in messages for block in message.content]
        hints = [b for b in blocks if isinstance(b, HintBlock) and b.id not in self._told]
        self._told.update(hint.id for hint in hints)
        return tuple(
            hint.hint
            if isinstance(hint.hint, str)
            else "\n".join(part.text for part in hint.hint if isinstance(part, TextBlock))
            for hint in hints
        )

    def _response(self, replied: Replied) -> ChatResponse:
        self._steps += 1
        blocks: list[Any] = [TextBlock(text=replied.text)]
        for index, call in enumerate(replied.calls):
            self._calls[own_id := f"{self._steps}.{index}"] = call
            # Handed out for external execution, so the agent parks on it whatever it says.
            out = ToolCallState.SUBMITTED
            blocks.append(ToolCallBlock(id=own_id, name=call.name, input=call.arguments, state=out))
        usage = ChatUsage(replied.usage.input, replied.usage.output, time=0)
        return ChatResponse(content=blocks, is_last=True, usage=usage)
