"""`paw cron`."""

from collections.abc import Callable
from typing import Any

import click

from paw.cli.client import Client, connect
from paw.cli.terminal import agent_option, as_json, harmless, note, show_json, show_table
from paw.errors import Conflict, NotFound

WHEN = ("cron", "every", "at", "delay", "zone", "until", "count")
RUNTIME = {
    "timeout": "timeout_seconds",
    "grace": "misfire_grace_seconds",
    "concurrency": "max_concurrency",
    "shared": "share_session",
    "level": "approval_level",
}
OPTIONS = (
    click.option("--cron", help="Five fields, such as '30 7 * * mon-fri'."),
    click.option("--every", help="An interval, such as 2h30m or 1d."),
    click.option("--at", help="The only or first time, such as '2030-01-31 18:30'."),
    click.option("--in", "delay", help="The same from now, such as 20m."),
    click.option("--zone", help="The time zone, if not yours."),
    click.option("--until", help="The last day or time."),
    click.option("--count", type=int, help="How many runs."),
    click.option("--name", help="What it is called."),
    click.option("--text/--task", default=None, help="Send the words, or have the agent do them."),
    click.option("--channel", help="Where it delivers, if not to the console."),
    click.option("-s", "--session", help="The session id of the chat that it delivers to."),
    click.option("--mode", type=click.Choice(["final", "stream", "silent"], case_sensitive=False)),
    click.option("--shared/--separate", default=None, help="Run in that chat, or in its own."),
    click.option("--timeout", type=int, help="Seconds for one run."),
    click.option("--grace", type=int, help="Seconds by which a run may be late."),
    click.option("--concurrency", type=int, help="How many runs may overlap."),
    click.option("--grant", multiple=True, help="Leave, such as write:~/backup; '' for none."),
    click.option(
        "--level", type=click.Choice(["strict", "auto", "smart", "off"], case_sensitive=False)
    ),
    agent_option,
    as_json,
)


def job_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(OPTIONS):
        command = option(command)
    return command


@click.group(invoke_without_command=True)
@click.pass_context
def cron(context: click.Context) -> None:
    """Schedule reminders and tasks. A JOB is a name, or the start of an id."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


@cron.command("list")
@agent_option
@as_json
def list_(agent: str | None, as_json: bool) -> None:
    """Show the jobs, and when each runs next."""
    views = connect(agent).call("GET", "/cron/overview")
    if as_json:
        show_json(views)
    elif not views:
        note("There is no job. `paw cron create` adds one.")
    else:
        rows = [
            (_short(v), v["spec"]["name"], _next(v, 1), v["state"]["last_status"] or "")
            for v in views
        ]
        show_table(("ID", "NAME", "NEXT", "LAST"), rows)


@cron.command()
@click.argument("words", nargs=-1, required=True)
@job_options
def create(words: tuple[str, ...], agent: str | None, as_json: bool, **given: Any) -> None:
    """Add a job: a task for the agent, or with --text a message."""
    client = connect(agent)
    blank = {"task_type": "agent", "dispatch": {"target": {}}, "runtime": {}}
    made = client.call("POST", "/cron/jobs", _changed(client, blank, words, given))
    _show(client.call("GET", f"/cron/jobs/{made['id']}"), as_json)


@cron.command()
@click.argument("job")
@click.argument("words", nargs=-1)
@job_options
def update(
    job: str, words: tuple[str, ...], agent: str | None, as_json: bool, **given: Any
) -> None:
    """Change what is given. A new time replaces the whole schedule, except its zone."""
    client = connect(agent)
    spec = _find(client, job)["spec"]
    client.call("PUT", path := f"/cron/jobs/{spec['id']}", _changed(client, spec, words, given))
    _show(client.call("GET", path), as_json)


@cron.command()
@click.argument("job")
@agent_option
@as_json
def get(job: str, agent: str | None, as_json: bool) -> None:
    """Show one job and its state."""
    _show(_find(connect(agent), job), as_json)


@cron.command()
@click.argument("job")
@agent_option
@as_json
def history(job: str, agent: str | None, as_json: bool) -> None:
    """Show a job's last runs."""
    client = connect(agent)
    runs = client.call("GET", f"/cron/jobs/{_find(client, job)['spec']['id']}/history")
    if as_json:
        show_json(runs)
    else:
        rows = [(r["run_at"], r["trigger"], r["status"], r["error"] or "") for r in runs]
        show_table(("DUE", "TRIGGER", "STATUS", "WHY"), rows)


def _action(name: str, summary: str, done: str) -> None:
    @cron.command(name, help=summary)
    @click.argument("job")
    @agent_option
    def act(job: str, agent: str | None) -> None:
        client = connect(agent)
        spec = _find(client, job)["spec"]
        path = f"/cron/jobs/{spec['id']}"
        client.call(*(("DELETE", path) if name == "delete" else ("POST", f"{path}/{name}")))
        click.echo(harmless(f"{done} {spec['name']!r}."))


_action("run", "Start a run now.", "Started")
_action("pause", "Start no further run.", "Paused")
_action("resume", "End a pause.", "Resumed")
_action("delete", "Delete a job, and stop its runs.", "Deleted")


@cron.command()
@click.argument("switch", type=click.Choice(["on", "off"], case_sensitive=False), required=False)
@click.option("--every", help="An interval such as 30m, or a cron expression.")
@click.option("--target", help="inbox, last or main.")
@click.option("--hours", help="Only at these hours, such as 08:00-22:00; '' for all.")
@agent_option
def heartbeat(switch: str | None, hours: str | None, agent: str | None, **given: Any) -> None:
    """Show or set how the agent works through HEARTBEAT.md."""
    client, changes = connect(agent), {key: value for key, value in given.items() if value}
    config = client.call("GET", "/config/heartbeat")
    if switch:
        changes["enabled"] = switch == "on"
    if hours is not None:
        start, _, end = hours.partition("-")
        changes["activeHours"] = {"start": start, "end": end} if hours else None
    if changes:
        config = client.call("PUT", "/config/heartbeat", config | changes)
    active = ", {start}-{end}".format(**config["activeHours"]) if config["activeHours"] else ""
    state = "on" if config["enabled"] else "off"
    click.echo(f"The heartbeat is {state}: every {config['every']}{active}, to {config['target']}.")


def _changed(
    client: Client, spec: dict[str, Any], words: tuple[str, ...], options: dict[str, Any]
) -> dict[str, Any]:
    given = {key: value for key, value in options.items() if value not in (None, ())}
    when, old = {key: given[key] for key in WHEN if key in given}, spec.get("schedule")
    if old is None or not when.keys().isdisjoint(WHEN[:4]):
        zone = {"zone": old["timezone"]} if old else {}
        spec["schedule"] = client.call("POST", "/cron/schedule", zone | when)
    else:
        names = {"zone": "timezone", "until": "repeat_until", "count": "repeat_count"}
        old |= {names[key]: value for key, value in when.items()}
        old |= {"repeat_end_type": None} if when.keys() - {"zone"} else {}
    if words or "text" in given:
        text, is_text = (
            " ".join(words) or _task(spec),
            given.get("text", spec["task_type"] == "text"),
        )
        spec["task_type"] = "text" if is_text else "agent"
        spec["text"], spec["request"] = (text, None) if is_text else (None, {"input": text})
    spec |= {"name": given["name"]} if "name" in given else {}
    spec["dispatch"] |= {key: given[key] for key in ("channel", "mode") if key in given}
    spec["dispatch"] |= {"silent": False} if "mode" in given else {}
    spec["dispatch"]["target"] |= {"session_id": given["session"]} if "session" in given else {}
    spec["runtime"] |= {name: given[key] for key, name in RUNTIME.items() if key in given}
    if "grant" in given:
        pairs = (grant.partition(":") for grant in given["grant"] if grant)
        spec["runtime"]["grants"] = [
            {kind.strip().lower(): what.strip()} for kind, _, what in pairs
        ]
    return spec


def _find(client: Client, job: str) -> Any:
    views, wanted = client.call("GET", "/cron/overview"), job.strip().casefold()
    found = [view for view in views if view["spec"]["name"].casefold() == wanted] or [
        view for view in views if wanted and view["spec"]["id"].startswith(wanted)
    ]
    if not found:
        raise NotFound(f"There is no job {job[:100]!r}. `paw cron` lists them.")
    if len(found) > 1:
        raise Conflict(f"Several jobs fit. Name one: {', '.join(map(_short, found[:20]))}.")
    return found[0]


def _short(view: Any) -> str:
    name: str = view["spec"]["id"]
    return name if name.startswith("_") else name[:8]


def _next(view: Any, count: int) -> str:
    if not (upcoming := view["state"]["upcoming"]):
        return "never" if view["spec"]["enabled"] else "paused"
    return f"{'; '.join(upcoming[:count])} {view['spec']['schedule']['timezone']}"


def _task(spec: Any) -> str:
    given = (spec.get("request") or {}).get("input") or spec.get("text") or ""
    contents = [given] if isinstance(given, str) else [message["content"] for message in given]
    return "\n".join(c if isinstance(c, str) else "\n".join(p["text"] for p in c) for c in contents)


def _show(view: Any, as_json: bool) -> None:
    if as_json:
        show_json(view)
        return
    spec, state = view["spec"], view["state"]
    dispatch, runtime = spec["dispatch"], spec["runtime"]
    last = (state["last_run_at"], state["last_status"], state["last_error"])
    mode = "silent" if dispatch["silent"] else dispatch["mode"]
    lines = {
        "Job": f"{_short(view)} {spec['name']}",
        "Says" if spec["task_type"] == "text" else "Does": _task(spec),
        "To": f"{dispatch['channel']}, {dispatch['target']['session_id']} ({mode})",
        "May": "; ".join(f"{k} {v}" for grant in runtime["grants"] for k, v in grant.items()),
        "Level": runtime["approval_level"],
        "Next": _next(view, 3),
        "Last": " ".join(filter(None, last)),
    }
    click.echo(harmless("\n".join(f"{key:6}{value}" for key, value in lines.items() if value)))
