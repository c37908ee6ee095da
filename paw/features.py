"""Everything that paw ships with, as entries for the registry."""

from paw.api import agents, chats, console, openai, system
from paw.registry import Feature
from paw.tools import clock, files, media, search
from paw.turn import calls, commands, persona

BUILT_IN = (
    Feature(
        tools=(
            files.read_file,
            files.write_file,
            files.edit_file,
            files.append_file,
            search.grep_search,
            search.glob_search,
            media.view_image,
            media.send_file_to_user,
            clock.get_current_time,
            clock.set_user_timezone,
        ),
        tool_middlewares=(calls.limit_output,),
    ),
    persona.FEATURE,
    commands.FEATURE,
    Feature(
        routes=(*system.routes, *console.routes, *chats.routes, *agents.routes, *openai.routes)
    ),
)
