"""Everything that paw ships with, as entries for the registry."""

from paw.api import agents, chats, console, models, openai, system, trust, usage
from paw.loops import coding, goal, mission, modes
from paw.registry import Feature
from paw.tools import batch, clock, files, media, search, shell, spending, web, web_search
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
            shell.execute_shell_command,
            batch.run_tool_batch,
            web.web_fetch,
            web_search.web_search,
            media.view_image,
            media.view_video,
            media.view_audio,
            media.send_file_to_user,
            clock.get_current_time,
            clock.set_user_timezone,
            spending.get_token_usage,
        ),
        tool_middlewares=(calls.tidy_output,),
    ),
    persona.FEATURE,
    commands.FEATURE,
    modes.FEATURE,
    Feature(modes=(goal.MODE, mission.MODE, coding.MODE)),
    Feature(
        routes=(
            *system.routes,
            *console.routes,
            *chats.routes,
            *agents.routes,
            *openai.routes,
            *trust.routes,
            *models.routes,
            *usage.routes,
        )
    ),
)
