"""What `agent.yaml` may say of a channel, whatever its platform."""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, TypeAdapter, field_serializer, model_validator

from paw.home.fields import REFERENCE, Lower, Many, Name, Named, Section, spelling, tidied

HIDDEN = "********"
OWN_NAMES = ("console", "openai", "mcp", "paw", "cron", "schedule")  # of chats and of senders
QWENPAW_IGNORED = re.compile(
    r"bot_prefix|deny_message|media_dir|no_text_debounce"
    r"|show_(thinking|tool_calls|tool_results)|tool_(call|result)_max_length"
)
QWENPAW_SWITCHES = {  # what each narrows a policy to when it is on
    "access_control_dm": ("dm_policy", "pairing"),
    "access_control_group": ("group_policy", "allowlist"),
    "dm_disabled": ("dm_policy", "closed"),
    "group_disabled": ("group_policy", "closed"),
}
Ids = Annotated[tuple[Annotated[str, Field(max_length=320)], ...], Many, Field(max_length=10_000)]
Seconds = Annotated[float, Field(ge=0, le=60)]


class ChannelConfig(Section):
    type: Name | None = Field(None, description="The platform, if the channel has another name.")
    enabled: bool = Field(True, description="A disabled one is not connected.")
    allow_from: Ids = Field((), description="The ids of those who may write.")
    owners: Ids = Field((), description="Those who count as you. All others are guests.")
    dm_policy: Annotated[Literal["pairing", "allowlist", "open", "closed"], Lower] = Field(
        "pairing", description="Who may write directly."
    )
    group_policy: Annotated[Literal["allowlist", "open", "closed"], Lower] = Field(
        "allowlist", description="Who is heard in a group."
    )
    groups: Ids = Field((), description="Groups in which all members are heard.")
    require_mention: bool = Field(True, description="Whether a group must address the agent.")
    previews: bool = Field(True, description="Whether an answer shows while it is written.")
    debounce_s: Seconds = Field(0, description="How long a message waits for the next.")
    media_wait_s: Seconds = Field(5, description="How long a file waits for its text.")
    options: dict[str, Any] = Field({}, repr=False)  # all other keys, which its adapter reads

    @field_serializer("options", when_used="json")
    def _hidden(self, options: dict[str, Any]) -> dict[str, Any]:
        """Only its adapter knows which of them are secret."""
        return {k: v if REFERENCE.fullmatch(str(v)) else HIDDEN for k, v in options.items()}

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        own = {
            k: v for k, v in data.items() if spelling(k) in cls.model_fields.keys() - {"options"}
        }
        rest = tidied({k: v for k, v in data.items() if k not in own})
        own = tidied(own)
        for switch, (key, policy) in QWENPAW_SWITCHES.items():
            is_on = switch in rest and TypeAdapter(bool).validate_python(rest.pop(switch))
            if is_on and (policy == "closed" or spelling(own.get(key)) == "open"):
                own[key] = policy
        rest = {k: v for k, v in rest.items() if not QWENPAW_IGNORED.fullmatch(k)}
        return own | {"options": json.loads(json.dumps(rest))}  # as plain text


def _name(text: str) -> str:
    if text in OWN_NAMES or not re.fullmatch("[a-z][a-z0-9_]{0,39}", text):
        raise ValueError(
            f"a name has up to 40 letters, digits and _, and is none of {', '.join(OWN_NAMES)}"
        )
    return text


Channels = Annotated[
    dict[Annotated[Name, AfterValidator(_name)], ChannelConfig], Named, Field(max_length=64)
]
