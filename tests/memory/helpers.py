from paw.memory.actor import forget, use


async def with_backend(inside, work):
    chats = await inside.paw.chats(None)
    return await use(
        chats.service("memory"),
        chats.settings,
        lambda b: work(b, chats.settings, chats.desk("memory")),
    )


async def erase(inside, text):
    """As `paw memory forget` does."""
    chats = await inside.paw.chats(None)
    return [*map(str, await forget(chats.service("memory"), chats.settings, text, "owner"))]


async def dream(inside):
    return await with_backend(inside, lambda b, settings, desk: b.dream(settings, desk))


async def status(inside):
    return await with_backend(inside, lambda b, settings, _: b.status(settings))


def rule(inside, *rules):
    named = ", ".join(f"r{at}: {{action: {each}}}" for at, each in enumerate(rules))
    inside.home.agent("default").policy.write_text(f"rules: {{{named}}}")


def sent(inside):
    return inside.model.bodies[-1].decode()


async def search(inside, query, k=10):
    return await with_backend(
        inside, lambda b, settings, desk: b.search(settings, desk, query, k, patient=True)
    )


async def found(inside, query):
    return [hit.text for hit in await search(inside, query)]


async def versions(inside):
    listed = await with_backend(inside, lambda b, settings, _: b.versions(settings, None))
    return [
        (await with_backend(inside, lambda b, s, _, v=v: b.version(s, v.id)))[1].decode()
        for v in listed
    ]


def put(inside, name, content):
    (path := inside.files / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def today(inside):
    [note] = (path for path in inside.files.glob("memory/20*.md") if path.stem > "2026")
    return note


def chores(inside, kind):
    return [
        request["messages"][1]["content"] for each, request in inside.model.chores if each == kind
    ]
