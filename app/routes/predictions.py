"""`/predict`, `/explain` and `/transform`. The gateway calls them directly; `predictions_schema` documents them."""

import asyncio
import io
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import parse_qsl

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field
from python_multipart.multipart import parse_options_header
from starlette.types import Receive

from app.bodies import chunks, hung_up, parse_json, read_form
from app.errors import Problem, invalid, validated
from app.service import Service
from app.serving.answers import Answer
from app.serving.cache import Loaded
from app.serving.predictors import (
    MOST_RECORDS,
    Explaining,
    ImagePredictor,
    NetworkPredictor,
    TablePredictor,
    too_many_records,
)
from models.inputs.cubes import ENVI_JOINT
from models.inputs.dialect import TextOptions
from models.inputs.images import SUFFIXES
from workers.jobs.base import Microns

ROUTES = {action: f"/v1/models/{{ref}}/{action}" for action in ("predict", "explain", "transform")}
PICTURE_ALLOWANCE = 4  # times the limit for records: a cube is far larger
INLINE_BYTES = 64 << 10
MOST_HELD_BODIES = 16
"""Large bodies in memory, as a multiple of the limit for one."""
MOST_EXPLAINED = 64
_PNG, _NPY = b"image/png", b"application/x-npy"
_JSON = b"application/json"
_CSV = frozenset({b"text/csv", b"application/csv", b"text/tab-separated-values", b"text/plain"})
_FORM = b"multipart/form-data"

Files = list[tuple[str, bytes]]
Call = Callable[[], list[Answer]]


class ImageOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    microns_per_pixel: Microns | None = None
    explained: str | None = Field(None, alias="class")


class PredictionRoute:
    def __init__(self, service: Service) -> None:
        self._directory, self._models, self._threads = service.directory, service.models, service.threads
        self._limit, self._held, self._vocabulary = service.settings.max_predict_mb << 20, 0, service.vocabulary

    async def answer(
        self, ref: str, action: str, query: bytes, headers: dict[bytes, bytes], receive: Receive
    ) -> tuple[bytes, bytes]:
        """Gives the media type and the body."""
        version, explains = self._directory.version(ref), action == "explain"
        predictor = self._models.peek(version) or await self._models.get(version)
        content_type, declared = headers.get(b"content-type", b""), headers.get(b"content-length")
        media_type = content_type if content_type == _JSON else parse_options_header(content_type)[0].lower()
        if action != "predict" or predictor.transforms:
            _check_action(predictor, action)
        if media_type != _JSON or not isinstance(predictor, TablePredictor):
            _check_media_type(predictor, media_type)
        elif declared and int(declared) <= INLINE_BYTES and not explains:
            message = await receive()
            body = message.get("body", b"")
            while message.get("more_body"):
                message = await receive()
                body += message.get("body", b"")
            records = _records(body)
            if len(records) <= predictor.most_inline:
                return _JSON, _render(predictor, await predictor.batched(records))
            return _JSON, _render(predictor, await self._in_threads([partial(predictor.records, records)], receive))

        accepted = parse_options_header(headers.get(b"accept"))[0].lower()
        alone = isinstance(predictor, ImagePredictor) and (action, accepted) in (("explain", _PNG), ("transform", _NPY))
        limit = self._limit * (PICTURE_ALLOWANCE if isinstance(predictor, ImagePredictor) else 1)
        pieces: list[bytes] = []
        try:
            async for piece in chunks(receive, declared, limit):
                pieces.append(piece)
                self._held += len(piece)
                if self._held > MOST_HELD_BODIES * self._limit:
                    raise Problem(503, "Too many large requests are in progress. Try again shortly.")
            files, fields = _files(media_type, content_type, b"".join(pieces))
            fields |= parse_qsl(query.decode("latin-1"))
            if isinstance(predictor, TablePredictor):
                explaining = Explaining(fields.pop("class", None), self._vocabulary) if explains else None
                calls = _table_calls(predictor, media_type, content_type, files, fields, explaining)
            else:
                calls = self._image_calls(predictor, files, fields, explains, alone)
            answers = await self._in_threads(calls, receive)
        finally:
            self._held -= sum(map(len, pieces))
        if alone and "error" not in answers[0]:
            predictor.counter.inc()
            return accepted, answers[0]["explanation"]["png"] if explains else _npy(answers[0]["values"])
        return _JSON, _render(predictor, answers)

    def _image_calls(
        self, predictor: ImagePredictor, files: Files, fields: dict[str, str], explains: bool, alone: bool
    ) -> list[Call]:
        options, contents = validated(ImageOptions, fields), _with_envi_joined(files)
        if (explains or alone) and len(contents) > (most := 1 if alone else MOST_EXPLAINED):
            raise Problem(422, f"This request takes at most {most} image(s).")
        explaining = Explaining(options.explained, self._vocabulary, alone) if explains else None
        return [partial(predictor.image, content, options.microns_per_pixel, explaining) for content in contents]

    async def _in_threads(self, calls: Sequence[Call], receive: Receive) -> list[Answer]:
        found = await _unless_hung_up(self._threads.run(calls), receive)
        return [answer for answers in found for answer in answers]


def _check_action(predictor: Loaded, action: str) -> None:
    if predictor.transforms != (action == "transform"):
        what, route = ("a projection", "transform") if predictor.transforms else ("no projection", "predict")
        raise Problem(422, f"This model is {what}. Use its `/{route}` route.")
    if action == "explain" and not isinstance(predictor, NetworkPredictor | TablePredictor):
        raise Problem(422, "An image model gives explanations only if it has a network.")


def _with_envi_joined(files: Files) -> list[bytes]:
    """An ENVI header and its data file are one item."""
    headers = {name[:-4].casefold(): content for name, content in files if name.lower().endswith(".hdr")}
    joined = []
    for name, content in (each for each in files if not each[0].lower().endswith(".hdr")):
        header = headers.pop(name.casefold(), None) or headers.pop(name.casefold().rpartition(".")[0], None)
        joined.append(header + ENVI_JOINT + content if header else content)
    return [*joined, *headers.values()]


def _npy(values: Any) -> bytes:
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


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


def _files(media_type: bytes, content_type: bytes, body: bytes) -> tuple[Files, dict[str, str]]:
    return read_form(content_type, body) if media_type == _FORM else ([("The body", body)], {})


def _table_calls(
    predictor: TablePredictor,
    media_type: bytes,
    content_type: bytes,
    files: Files,
    fields: dict[str, str],
    explaining: Explaining | None,
) -> list[Call]:
    if media_type == _JSON:
        return [lambda: predictor.records(_records(files[0][1]), explaining)]
    if any(PurePosixPath(name.lower()).suffix in SUFFIXES for name, _ in files):
        raise _not_records()
    if charset := parse_options_header(content_type)[1].get(b"charset"):
        fields.setdefault("encoding", charset.decode("latin-1"))
    options = validated(TextOptions, fields)
    return [partial(predictor.csv, name, content, options, explaining) for name, content in files]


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
    key = "results" if predictor.transforms else "predictions"
    if "error" in answers[0] and all("error" in answer for answer in answers):
        raise Problem(422, answers[0]["error"]["detail"], **{key: answers})
    predictor.counter.inc(len(answers))
    return orjson.dumps({**predictor.heading, key: answers}, option=orjson.OPT_SERIALIZE_NUMPY)
