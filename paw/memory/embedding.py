"""Vectors for text, from a provider or from an ONNX model on this machine; and reranking."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import numpy as np
import trio
from numpy.typing import NDArray

from paw.errors import Unavailable
from paw.home.settings import Settings
from paw.journal.records import Usage
from paw.models.choice import Model, choose
from paw.models.connection import Connection
from paw.models.desk import Desk
from paw.models.exchange import ModelFailure
from paw.models.local import encoders
from paw.text import tokens_in

Vectors = NDArray[np.float32]

BATCH = 10  # the most that DashScope takes
TOKENS_MAX = 256
PROBE = "a test"


class _Item(msgspec.Struct):
    index: int = 0
    embedding: list[float] = []
    values: list[float] = []  # Gemini's
    relevance_score: float = 0


class _Answer(msgspec.Struct):
    data: list[_Item] = []
    embeddings: list[_Item] = []
    results: list[_Item] = []


class Embedder:
    def __init__(self, name: str) -> None:
        self.name = name
        self._local: Onnx | None = None
        self._thread = trio.CapacityLimiter(1)

    async def __call__(self, settings: Settings, desk: Desk, texts: Sequence[str]) -> Vectors:
        """Each of length 1."""
        provider, _, model = self.name.partition(":")
        if provider.lower() == "local":
            vectors = await trio.to_thread.run_sync(
                self._encode, encoders.folder(settings.home, model), texts, limiter=self._thread
            )
        else:
            vectors = await _remote(choose(settings, self.name), desk, texts)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
        return vectors

    async def of_each(
        self, settings: Settings, desk: Desk, texts: Mapping[int, str]
    ) -> dict[int, Vectors]:
        """Without those that the model refuses while it takes others."""
        if not texts:
            return {}
        with suppress(ModelFailure, Unavailable):
            return dict(zip(texts, await self(settings, desk, [*texts.values()]), strict=True))
        await self(settings, desk, [PROBE])
        found = {}
        for number, text in texts.items():
            try:
                found[number] = (await self(settings, desk, [text]))[0]
            except (ModelFailure, Unavailable):
                await self(settings, desk, [PROBE])
        return found

    def _encode(self, folder: Path, texts: Sequence[str]) -> Vectors:
        self._local = self._local or Onnx(folder, self.name)
        return self._local(texts)


class Onnx:
    """A sentence transformer that takes the mean of its tokens."""

    def __init__(self, folder: Path, name: str) -> None:
        encoders.check_installed()
        if not all((folder / file).is_file() for file in encoders.FILES):
            raise Unavailable(f"{name} is not downloaded. Run `paw memory embed {name}`.")
        import onnxruntime
        import tokenizers

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        try:
            self._session = onnxruntime.InferenceSession(
                folder / encoders.FILES[0], options, ["CPUExecutionProvider"]
            )
            tokenizer = tokenizers.Tokenizer.from_file(str(folder / encoders.FILES[1]))
        except Exception as error:  # each library raises its own kinds
            raise Unavailable(f"{folder} cannot be loaded: {error}") from None
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(max_length=TOKENS_MAX)
        self._tokenizer = tokenizer.compile()

    def __call__(self, texts: Sequence[str]) -> Vectors:
        return np.stack(
            [self._one(text) for text in texts]
        )  # padding would cost more than a batch saves

    def _one(self, text: str) -> Any:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        given = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        output = self._session.run(
            None, {i.name: given[i.name] for i in self._session.get_inputs()}
        )[0][0]
        return output.mean(axis=0) if output.ndim == 2 else output


async def rerank(
    settings: Settings, desk: Desk, name: str, query: str, texts: Sequence[str]
) -> list[tuple[int, float]]:
    """Each one's place and score, the best first. In Cohere's form, which most servers copy."""
    model = choose(settings, name)
    answer = await _post(
        model, desk, "/rerank", {"model": model.id, "query": query, "documents": texts}, texts
    )
    if not (
        ranked := {
            item.index: item.relevance_score
            for item in answer.results
            if 0 <= item.index < len(texts)
        }
    ):
        raise Unavailable(f"{name} ranked nothing.")
    return sorted(ranked.items(), key=lambda pair: -pair[1])


async def _remote(model: Model, desk: Desk, texts: Sequence[str]) -> Vectors:
    if model.provider.protocol == "gemini":
        name = f"models/{quote(model.id.removeprefix('models/'), safe='')}"
        each = [{"model": name, "content": {"parts": [{"text": text}]}} for text in texts]
        answer = await _post(model, desk, f"/{name}:batchEmbedContents", {"requests": each}, texts)
        rows = [item.values for item in answer.embeddings]
    else:
        answer = await _post(
            model,
            desk,
            "/embeddings",
            {"model": model.id, "input": texts, "encoding_format": "float"},
            texts,
        )
        rows = [item.embedding for item in sorted(answer.data, key=lambda item: item.index)]
    if len(rows) != len(texts) or len({len(row) for row in rows}) != 1 or not rows[0]:
        raise Unavailable(f"{model.name} did not give a vector for each text.")
    return np.array(rows, np.float32)


async def _post(model: Model, desk: Desk, path: str, body: object, texts: Sequence[str]) -> _Answer:
    async def send(connection: Connection) -> object:
        return await connection.call(
            "POST", connection.url + path, model.provider.timeout_s, json=body
        )

    await desk.check_budget()
    answer = await desk.use(model.provider, send)
    await desk.record(model, Usage(sum(map(tokens_in, texts))), guessed=True)
    try:
        return msgspec.convert(answer, _Answer)
    except msgspec.ValidationError as error:
        raise Unavailable(f"The answer of {model.name} cannot be read: {error}") from None
