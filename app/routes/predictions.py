"""`/predict`, `/explain` and `/transform`. The gateway calls them directly; `predictions_schema` documents them."""

import io
from collections.abc import Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import parse_qsl

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field
from python_multipart.multipart import parse_options_header
from starlette.types import Receive

from app.bodies import parse_json, read_form
from app.errors import Problem, invalid, validated
from app.service import Service
from app.serving.admission import INLINE_BYTES, PICTURE_ALLOWANCE, Call, small_body
from app.serving.answers import Answer, Bulk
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
MOST_EXPLAINED = 64
_PNG, _NPY = b"image/png", b"application/x-npy"
_JSON = b"application/json"
_CSV = frozenset({b"text/csv", b"application/csv", b"text/tab-separated-values", b"text/plain"})
_FORM = b"multipart/form-data"

Files = list[tuple[str, bytes]]


class ImageOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    microns_per_pixel: Microns | None = None
    explained: str | None = Field(None, alias="class")


class PredictionRoute:
    def __init__(self, service: Service) -> None:
        self._directory, self._models, self._admission = service.directory, service.models, service.admission
        self._vocabulary, self._predicted = service.vocabulary, service.audit.predicted

    async def answer(
        self, key: str, ref: str, action: str, query: bytes, headers: dict[bytes, bytes], receive: Receive
    ) -> tuple[bytes, bytes]:
        """Gives the media type and the body."""
        version, explains = await self._directory.version(ref), action == "explain"
        predictor = self._models.peek(version) or await self._models.get(version)
        content_type, declared = headers.get(b"content-type", b""), headers.get(b"content-length")
        media_type = content_type if content_type == _JSON else parse_options_header(content_type)[0].lower()
        if action != "predict" or predictor.transforms:
            _check_action(predictor, action)
        if media_type != _JSON or not isinstance(predictor, TablePredictor):
            _check_media_type(predictor, media_type)
        elif declared and int(declared) <= INLINE_BYTES and not explains:
            records = _records(await small_body(receive))
            if len(records) <= predictor.most_inline:
                return self._render(key, action, predictor, await predictor.batched(records))
            answers = await self._admission.answers([partial(predictor.records, records)], receive)
            return self._render(key, action, predictor, answers)

        accepted = parse_options_header(headers.get(b"accept"))[0].lower()
        alone = isinstance(predictor, ImagePredictor) and (action, accepted) in (("explain", _PNG), ("transform", _NPY))
        limit = self._admission.limit * (PICTURE_ALLOWANCE if isinstance(predictor, ImagePredictor) else 1)
        async with self._admission.body(receive, declared, limit) as body:
            files, fields = _files(media_type, content_type, body)
            fields |= parse_qsl(query.decode("latin-1"))
            if isinstance(predictor, TablePredictor):
                explaining = Explaining(fields.pop("class", None), self._vocabulary) if explains else None
                calls = _table_calls(predictor, media_type, content_type, files, fields, explaining)
            else:
                calls = self._image_calls(predictor, files, fields, explains, alone)
            answers = await self._admission.answers(calls, receive)
        if alone and "error" not in answers[0]:
            self._predicted(key, ROUTES[action], predictor, 1)
            return accepted, answers[0]["explanation"]["png"] if explains else _npy(answers[0]["values"])
        return self._render(key, action, predictor, answers)

    def _image_calls(
        self, predictor: ImagePredictor, files: Files, fields: dict[str, str], explains: bool, alone: bool
    ) -> list[Call]:
        options, contents = validated(ImageOptions, fields), _with_envi_joined(files)
        if (explains or alone) and len(contents) > (most := 1 if alone else MOST_EXPLAINED):
            raise Problem(422, f"This request takes at most {most} image(s).")
        explaining = Explaining(options.explained, self._vocabulary, alone) if explains else None
        return [partial(predictor.image, content, options.microns_per_pixel, explaining) for content in contents]

    def _render(self, key: str, action: str, predictor: Loaded, answers: Sequence[Answer]) -> tuple[bytes, bytes]:
        name = "results" if predictor.transforms else "predictions"
        if not isinstance(answers, Bulk) and "error" in answers[0] and all("error" in answer for answer in answers):
            raise Problem(422, answers[0]["error"]["detail"], **{name: answers})
        self._predicted(key, ROUTES[action], predictor, len(answers))
        shown = answers.as_json() if isinstance(answers, Bulk) else answers
        return _JSON, orjson.dumps({**predictor.heading, name: shown}, option=orjson.OPT_SERIALIZE_NUMPY)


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
        [(_, body)] = files
        return [lambda: (not explaining and predictor.json(body)) or predictor.records(_records(body), explaining)]
    if any(PurePosixPath(name.lower()).suffix in SUFFIXES for name, _ in files):
        raise _not_records()
    if charset := parse_options_header(content_type)[1].get(b"charset"):
        fields.setdefault("encoding", charset.decode("latin-1"))
    options = validated(TextOptions, fields)
    return [partial(predictor.csv, name, content, options, explaining) for name, content in files]
