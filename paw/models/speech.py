"""Turning speech into text, through an endpoint in OpenAI's form."""

import base64

from paw.errors import Invalid
from paw.home.settings import Settings
from paw.journal.records import Clip, Usage
from paw.models.choice import choose
from paw.models.connection import Connection
from paw.models.desk import Desk
from paw.models.exchange import ModelFailure

EXTENSIONS = {"audio/mpeg": "mp3", "audio/mp4": "m4a"}  # servers tell the format by the file's name


async def transcribe(desk: Desk, settings: Settings, clip: Clip) -> str:
    model = choose(settings, settings.config.transcription_model)
    if model.provider.weights or model.provider.protocol not in ("chat", "responses"):
        raise Invalid(f"{model.provider.name} has no /audio/transcriptions.")
    head, _, data = clip.url.partition(";base64,")
    kind = head.removeprefix("data:")
    file = f"audio.{EXTENSIONS.get(kind, kind.partition('/')[2])}", base64.b64decode(data), kind

    async def send(connection: Connection) -> object:
        url, within = f"{connection.url}/audio/transcriptions", model.provider.timeout_s
        return await connection.call(
            "POST", url, within, data={"model": model.id}, files={"file": file}
        )

    await desk.check_budget()
    match await desk.use(model.provider, send):
        case {"text": str(text), "usage": {"input_tokens": int(given), "output_tokens": int(made)}}:
            await desk.record(model, Usage(given, made))
        case {"text": str(text)}:
            await desk.record(model, Usage(), guessed=True)
        case _:
            raise ModelFailure(f"{model.name} answered with no text.")
    return text.strip()
