from uuid import uuid4

from paw.journal.records import Returned
from tests.support.model import script


async def results(inside, *calls):
    """What one step with these calls returns, in their order. Each step has a chat of its own."""
    session = uuid4().hex
    assert (await inside.ask(script({"calls": calls}), session)).status == "completed"
    events = (record.event for record in await inside.records(session))
    returned = [event for event in events if isinstance(event, Returned)]
    return sorted(returned, key=lambda result: int(result.call.rpartition("_")[2]))


async def use(inside, tool, state="success", **arguments):
    [result] = await results(inside, (tool, arguments))
    assert result.state == state, result.output
    return result.output


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes().decode() for path in files}
