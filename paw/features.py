"""Everything that paw ships with, as entries for the registry."""

from paw.api import (
    agents,
    channels,
    chats,
    console,
    cron,
    inbox,
    mcp,
    mcp_login,
    mcp_server,
    memory,
    models,
    openai,
    system,
    trust,
    usage,
    webhooks,
)
from paw.channels import feature as channelling
from paw.drivers import feature as driving
from paw.loops import coding, goal, mission, modes
from paw.memory import feature as remembering
from paw.registry import Feature
from paw.schedule.tool import schedule
from paw.tools import (
    batch,
    clock,
    files,
    finder,
    media,
    recall,
    recall_python,
    search,
    shell,
    spending,
    web,
    web_search,
)
from paw.turn import commands, compaction, persona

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
            schedule,
            spending.get_token_usage,
            recall.recall_history,
            recall_python.recall_history_python,
            finder.find_tools,
            finder.call_tool,
        ),
    ),
    persona.FEATURE,
    commands.FEATURE,
    compaction.FEATURE,
    remembering.FEATURE,
    driving.FEATURE,
    channelling.FEATURE,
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
            *memory.routes,
            *cron.routes,
            *inbox.routes,
            *mcp.routes,
            *channels.routes,
            *webhooks.routes,
            *mcp_server.routes,
            *mcp_login.routes,
            *mcp_login.callbacks,
            *models.routes,
            *usage.routes,
        )
    ),
)
