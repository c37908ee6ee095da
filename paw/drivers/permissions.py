"""The rules of `policy.yaml` on one driver's tools, in the shape of QwenPaw's access policy."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from paw.drivers import catalog
from paw.drivers.port import Capability
from paw.errors import Invalid
from paw.governance.verdict import STRICTNESS
from paw.home import yamlfile
from paw.home.fields import spelling
from paw.home.policy import PolicyFile, Rule
from paw.home.settings import Settings

Action = Literal["allow", "ask", "deny"]
Short = Annotated[str, Meta(max_length=256)]


class Override(Struct, kw_only=True):
    source_type: Literal["channel"] = "channel"
    source_value: Short = "*"
    subject_type: Literal["all", "user"] = "all"
    subject_value: Short = ""
    effect: Action


class ToolOverride(Override, kw_only=True):
    tool_name: Short


class ToolDefault(Struct):
    tool_name: Short
    effect: Action


class Access(Struct):
    default_effect: Action = "ask"
    client_overrides: Annotated[list[Override], Meta(max_length=200)] = []
    tool_defaults: Annotated[list[ToolDefault], Meta(max_length=2000)] = []
    tool_overrides: Annotated[list[ToolOverride], Meta(max_length=200)] = []
    unmanaged_rules_count: int = 0  # those that this shape cannot hold, which stay as they are


def read(policy: PolicyFile, driver: str, tools: Mapping[str, Capability]) -> Access:
    access, own = Access(), {name.lower(): each.name for name, each in tools.items()}
    for _, rule in sorted(_on(policy, driver), key=lambda pair: STRICTNESS[pair[1].action]):
        tool = own.get(rule.pattern, rule.pattern[len(driver) + 2 :])
        if not _fits(rule, driver):
            access.unmanaged_rules_count += 1
        elif rule.channel or rule.user:
            who = Override(
                source_value=next(iter(rule.channel), "*"),
                subject_type="user" if rule.user else "all",
                subject_value=next(iter(rule.user), ""),
                effect=rule.action,
            )
            if tool == "*":
                access.client_overrides.append(who)
            else:
                access.tool_overrides.append(ToolOverride(**structs.asdict(who), tool_name=tool))
        elif tool == "*":
            access.default_effect = rule.action
        else:
            access.tool_defaults.append(ToolDefault(tool, rule.action))
    return access


def write(settings: Settings, driver: str, tools: Mapping[str, Capability], access: Access) -> None:
    known = {each.name: name for name, each in reversed(list(tools.items()))}

    def rule(action: Action, tool: str, who: Override | None = None) -> dict[str, object]:
        if tool != "*":
            (guess,) = catalog.named(driver, [Capability(tool, "", {})])
        new: dict[str, object] = {
            "action": action,
            "tool": f"{driver}__*" if tool == "*" else known.get(tool, guess),
        }
        if who is not None:
            new["channel"] = [who.source_value or "*"]
        if who is not None and who.subject_type == "user":
            if not who.subject_value.strip():
                raise Invalid("An override for a user needs a subject_value.")
            new["user"] = [who.subject_value]
        return new

    rules = [
        rule(access.default_effect, "*"),
        *(rule(each.effect, "*", each) for each in access.client_overrides),
        *(rule(each.effect, each.tool_name) for each in access.tool_defaults),
        *(rule(each.effect, each.tool_name, each) for each in access.tool_overrides),
    ]
    had_default = any(
        each.pattern == f"{driver.lower()}__*" and not any(each.narrowness)
        for _, each in _on(settings.policy, driver)
    )
    is_preset = bool(settings.agent.drivers[driver].preset)
    if is_preset and access.default_effect == "ask" and not had_default:
        del rules[0]  # it is only what `read` gave, and would make every click ask
    old = {name for name, each in _on(settings.policy, driver) if _fits(each, driver)}
    names = (spelling(f"mcp_{driver}_{n}") for n in itertools.count(1))
    free = (name for name in names if name in old or name not in settings.policy.rules)
    _edit(settings, dict.fromkeys(old) | dict(zip(free, rules, strict=False)))


def revoke_leave(settings: Settings, driver: str, *, learned_only: bool = False) -> None:
    """The rules that allow. Those that restrain do no harm to a later server of that name."""
    allowing = (pair for pair in _on(settings.policy, driver) if pair[1].action == "allow")
    _edit(settings, {name: None for name, rule in allowing if rule.learned or not learned_only})


def _edit(settings: Settings, rules: Mapping[str, object]) -> None:
    if changes := {"rules." + name.replace(".", r"\."): rule for name, rule in rules.items()}:
        yamlfile.edit(settings.folder.policy, PolicyFile, changes)


def _on(policy: PolicyFile, driver: str) -> Iterator[tuple[str, Rule]]:
    return (
        pair
        for pair in policy.rules.items()
        if (pair[1].tool or "").startswith(f"{driver.lower()}__")
    )


def _fits(rule: Rule, driver: str) -> bool:
    tool = rule.pattern[len(driver) + 2 :]
    others = (
        rule.chat or rule.session or rule.hours or rule.days or rule.channel[1:] or rule.user[1:]
    )
    return not others and (tool == "*" or "*" not in tool)
