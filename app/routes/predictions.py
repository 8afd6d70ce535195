"""`POST /v1/models/{ref}/predict`. The gateway calls it directly; `predictions_schema` documents it."""

import asyncio
import io
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import parse_qsl

import orjson
from pydantic import ValidationError
from python_multipart.multipart import parse_options_header
from starlette.types import Receive

from app.bodies import FormReader, chunks, hung_up, parse_json
from app.errors import Problem, invalid
from app.service import Service
from app.serving.answers import Answer
from app.serving.cache import Loaded
from app.serving.predictors import MOST_RECORDS, ImagePredictor, TablePredictor, too_many_records
from models.inputs.dialect import TextOptions
from models.inputs.images import SUFFIXES

PREDICT_ROUTE = "/v1/models/{ref}/predict"
INLINE_BYTES = 64 << 10
MOST_HELD_BODIES = 16
"""Large bodies in memory, as a multiple of the limit for one."""
_JSON = b"application/json"
_CSV = frozenset({b"text/csv", b"application/csv", b"text/tab-separated-values", b"text/plain"})
_FORM = b"multipart/form-data"

Call = Callable[[], list[Answer]]


class _Kept(io.BytesIO):
    def close(self) -> None:
        """The form reader closes each file, and this one is read after that."""


class PredictionRoute:
    def __init__(self, service: Service) -> None:
        self._directory, self._models, self._threads = service.directory, service.models, service.threads
        self._limit, self._held = service.settings.max_predict_mb << 20, 0

    async def answer(self, ref: str, query: bytes, headers: dict[bytes, bytes], receive: Receive) -> bytes:
        version = self._directory.version(ref)
        predictor = self._models.peek(version) or await self._models.get(version)
        content_type, declared = headers.get(b"content-type", b""), headers.get(b"content-length")
        media_type = content_type if content_type == _JSON else parse_options_header(content_type)[0].lower()
        if media_type != _JSON or not isinstance(predictor, TablePredictor):
            _check_media_type(predictor, media_type)
        elif declared and int(declared) <= INLINE_BYTES:
            message = await receive()
            body = message.get("body", b"")
            while message.get("more_body"):
                message = await receive()
                body += message.get("body", b"")
            records = _records(body)
            if len(records) <= predictor.most_inline:
                return _render(predictor, await predictor.batched(records))
            return await self._in_threads(predictor, [partial(predictor.records, records)], receive)

        pieces: list[bytes] = []
        try:
            async for piece in chunks(receive, declared, self._limit):
                pieces.append(piece)
                self._held += len(piece)
                if self._held > MOST_HELD_BODIES * self._limit:
                    raise Problem(503, "Too many large requests are in progress. Try again shortly.")
            calls = _calls(predictor, media_type, content_type, query, b"".join(pieces))
            return await self._in_threads(predictor, calls, receive)
        finally:
            self._held -= sum(map(len, pieces))

    async def _in_threads(self, predictor: Loaded, calls: Sequence[Call], receive: Receive) -> bytes:
        found = await _unless_hung_up(self._threads.run(calls), receive)
        return _render(predictor, [answer for answers in found for answer in answers])


def _check_media_type(predictor: Loaded, media_type: bytes) -> None:
    if isinstance(predictor, ImagePredictor):
        if media_type == _JSON or media_type in _CSV:
            raise Problem(415, "This model takes images, not records: send one as the body, or as `file` parts.")
    elif media_type not in _CSV and media_type != _FORM:
        raise _not_records()


def _not_records() -> Problem:
    return Problem(
        415,
        "This model takes table records, not images or other files: send "
        '{"records": [...]} with `Content-Type: application/json`, or CSV with `Content-Type: text/csv`.',
    )


def _records(body: bytes) -> list[Any]:
    request = parse_json(body)
    records = request.get("records") if isinstance(request, dict) else None
    if not isinstance(records, list) or not records:
        raise Problem(422, 'The body must be {"records": [{"COLUMN": VALUE, ...}]}, with at least one record.')
    if len(request) > 1:
        raise invalid({"loc": [name], "type": "extra_forbidden", "msg": ""} for name in request if name != "records")
    if len(records) > MOST_RECORDS:
        raise too_many_records()
    return records


def _calls(predictor: Loaded, media_type: bytes, content_type: bytes, query: bytes, body: bytes) -> list[Call]:
    files, fields = [("The body", body)], {}
    if media_type == _FORM:
        parts: list[_Kept] = []
        reader = FormReader(content_type, lambda number: parts.append(_Kept()) or parts[number])  # type: ignore[func-returns-value]
        reader.feed(body)
        form = reader.finish()
        files, fields = (
            [(name, part.getvalue()) for name, part in zip(form.files, parts, strict=True)],
            form.fields,
        )
    if isinstance(predictor, ImagePredictor):
        if fields:
            raise Problem(422, "This route takes only `file` parts.")
        return [partial(predictor.image, content) for _, content in files]
    if media_type == _JSON:
        return [lambda: predictor.records(_records(body))]
    if any(PurePosixPath(name.lower()).suffix in SUFFIXES for name, _ in files):
        raise _not_records()
    if charset := parse_options_header(content_type)[1].get(b"charset"):
        fields.setdefault("encoding", charset.decode("latin-1"))
    try:
        options = TextOptions.model_validate(fields | dict(parse_qsl(query.decode("latin-1"))))
    except ValidationError as error:
        raise invalid(error.errors()) from None
    return [partial(predictor.csv, name, content, options) for name, content in files]


async def _unless_hung_up(work: Awaitable[list[list[Answer]]], receive: Receive) -> list[list[Answer]]:
    """With the body read, all that can still be received is the client's leaving."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise hung_up()
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


def _render(predictor: Loaded, answers: list[Answer]) -> bytes:
    if "error" in answers[0] and all("error" in answer for answer in answers):
        raise Problem(422, answers[0]["error"]["detail"], predictions=answers)
    predictor.counter.inc(len(answers))
    return orjson.dumps({**predictor.heading, "predictions": answers})
