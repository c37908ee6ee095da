"""The time, and the owner's time zone."""

from datetime import datetime
from zoneinfo import ZoneInfo

from paw.governance.effects import Configures
from paw.home import yamlfile
from paw.home.config import Config
from paw.home.fields import zone_name
from paw.tools.tool import Arguments, Scope, ToolError, tool


class Now(Arguments, frozen=True):
    """Get the date and time in the user's time zone."""


class SetZone(Arguments, frozen=True):
    """Save the user's time zone, as an IANA name such as Europe/Berlin."""

    timezone_name: str


def local_time(zone: ZoneInfo) -> str:
    return f"{datetime.now(zone):%A %Y-%m-%d %H:%M:%S} {zone.key}"


@tool(Now, effects=lambda _: [], rank="on_demand")
async def get_current_time(_: Now, scope: Scope) -> str:
    return local_time(scope.settings.zone)


@tool(SetZone, effects=lambda _: [Configures("timezone")], rank="on_demand")
async def set_user_timezone(call: SetZone, scope: Scope) -> str:
    def save() -> str:
        try:
            name = zone_name(call.timezone_name)
        except ValueError as error:
            raise ToolError(f"{error}.") from None
        yamlfile.edit(scope.settings.home.config, Config, {"timezone": name})
        return f"Saved. It is {local_time(ZoneInfo(name))}."

    return await scope.write(save)
