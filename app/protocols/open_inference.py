"""The Open Inference Protocol V2, over REST. The gateway calls `infer` directly, as it does `/predict`."""

import base64
import io
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import orjson
from PIL import Image
from starlette.types import Receive

from app.errors import Problem
from app.protocols.tensors import HEADER_LENGTH, Inference
from app.routes.common import Anyone, Serving, new_router
from app.routes.operations import readiness
from app.service import Service
from app.serving.admission import INLINE_BYTES, PICTURE_ALLOWANCE, Call, small_body
from app.serving.answers import Answer, Bulk
from app.serving.cache import Loaded
from app.serving.predictors import MOST_RECORDS, ImagePredictor, TablePredictor, too_many_records
from models.arrays import Array
from models.errors import listing

router = new_router("Open Inference Protocol")
INFER = "/v2/models/{name}/infer"
MOST_IMAGES = 1000

Reply = tuple[list[tuple[bytes, bytes]], bytes]


@router.get("/v2")
async def v2_server(_: Anyone) -> dict[str, Any]:
    return {"name": "microtome", "version": version("microtome"), "extensions": ["binary_tensor_data"]}


@router.get("/v2/health/live")
async def v2_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/v2/health/ready")
async def v2_ready(service: Serving) -> dict[str, bool]:
    await readiness(service)
    return {"ready": True}


async def _classifier(service: Service, ref: str) -> Loaded:
    stored = await service.directory.version(ref)
    if (predictor := service.models.peek(stored) or await service.models.get(stored)).transforms:
        raise Problem(400, f"This model is a projection. Use `/v1/models/{stored.model}/transform`.")
    return predictor


@router.get("/v2/models/{name}/versions/{number}/ready")
async def v2_version_ready(name: str, number: str, service: Serving, caller: Anyone) -> dict[str, Any]:
    return await v2_model_ready(f"{name}@{number}", service, caller)


@router.get("/v2/models/{name}/versions/{number}")
async def v2_version(name: str, number: str, service: Serving, caller: Anyone) -> dict[str, Any]:
    return await v2_model(f"{name}@{number}", service, caller)


@router.get("/v2/models/{name}/ready")
async def v2_model_ready(name: str, service: Serving, _: Anyone) -> dict[str, Any]:
    return {"name": (await _classifier(service, name)).version.model, "ready": True}


@router.get("/v2/models/{name}")
async def v2_model(name: str, service: Serving, _: Anyone) -> dict[str, Any]:
    """A table model also takes one numeric `input` of shape [rows, columns], in this order."""

    def tensor(name: str, datatype: str, *shape: int) -> dict[str, Any]:
        return {"name": name, "datatype": datatype, "shape": [-1, *shape]}

    predictor = await _classifier(service, name)
    inputs, classes = [tensor("image", "BYTES")], predictor.classes
    if isinstance(predictor, TablePredictor):
        inputs = [tensor(each.name, "BYTES" if each.categories else "FP64") for each in predictor.intake.columns]
    return {
        "name": predictor.version.model,
        "versions": [str(number) for number in service.directory.numbers(predictor.version.model)],
        "platform": "microtome",
        "inputs": inputs,
        "outputs": [tensor("label", "BYTES"), tensor("probabilities", "FP32", len(classes)), tensor("review", "BOOL")],
        "parameters": {"classes": orjson.dumps(classes).decode()},
    }


async def infer(service: Service, key: str, path: str, headers: dict[bytes, bytes], receive: Receive) -> Reply:
    """`path` is what lies between `/v2/models/` and `/infer`."""
    predictor, admission = await _classifier(service, path.replace("/versions/", "@", 1)), service.admission
    declared, length = headers.get(b"content-length"), headers.get(HEADER_LENGTH)
    if headers.get(b"content-encoding", b"identity") != b"identity":
        raise Problem(415, "Send the body uncompressed.")
    if isinstance(predictor, TablePredictor) and declared and int(declared) <= INLINE_BYTES:
        records = _records(predictor, (request := Inference.parse(await small_body(receive), length)).inputs)
        if len(records) <= predictor.most_inline:
            answers = await predictor.batched(records)
        else:
            answers = await admission.answers([partial(predictor.records, records)], receive)
    else:
        limit = admission.limit * (PICTURE_ALLOWANCE if isinstance(predictor, ImagePredictor) else 1)
        async with admission.body(receive, declared, limit) as body:
            [request] = await admission.in_threads([partial(Inference.parse, body, length)], receive)
            answers = await admission.answers(_calls(predictor, request), receive)
    reply = _reply(predictor, request, answers)
    service.audit.predicted(key, INFER, predictor, len(answers))
    return reply


def _matrix(predictor: TablePredictor, inputs: dict[str, Array]) -> Array | None:
    """The rows, if they came as one tensor."""
    names = predictor.intake.names
    if list(inputs) != ["input"] or names == ["input"]:
        return None
    if (matrix := inputs["input"]).ndim not in (1, 2) or matrix.shape[-1] != len(names):
        raise Problem(400, f"`input` must have the shape [rows, {len(names)}], with the metadata's columns in order.")
    if matrix.dtype.kind != "O" and predictor.worded:
        raise Problem(400, f"{listing(predictor.worded)} holds words, so send one tensor for each column.")
    return matrix.reshape(-1, len(names))


def _answer_many(predictor: TablePredictor, inputs: dict[str, Array]) -> Sequence[Answer]:
    matrix = _matrix(predictor, inputs)
    if (
        matrix is not None
        and matrix.dtype.kind != "O"
        and predictor.takes_plain_numbers
        and len(matrix) <= MOST_RECORDS
    ):
        return predictor.rows(matrix.astype(np.float64))
    return predictor.records(_records(predictor, inputs))


def _records(predictor: TablePredictor, inputs: dict[str, Array]) -> list[Any]:
    if (matrix := _matrix(predictor, inputs)) is not None:
        if len(matrix) > MOST_RECORDS:
            raise too_many_records()
        cells, width = tuple(_cells(matrix)), matrix.shape[1]
        return [cells[at : at + width] for at in range(0, len(cells), width)]
    if max((each.size for each in inputs.values()), default=0) > MOST_RECORDS:
        raise too_many_records()
    if len({each.size for each in inputs.values()}) != 1 or any(
        each.shape[1:] not in ((), (1,)) for each in inputs.values()
    ):
        raise Problem(400, "Send one input for each column, all of the shape [rows] or [rows, 1].")
    return [dict(zip(inputs, row, strict=True)) for row in zip(*map(_cells, inputs.values()), strict=True)]


def _cells(values: Array) -> list[Any]:
    if values.dtype.kind == "O":
        return [each.decode(errors="replace") if isinstance(each, bytes) else each for each in values.flat]
    cells: list[Any] = (values.astype(np.uint8) if values.dtype.kind == "b" else values).ravel().tolist()
    return cells


def _calls(predictor: Loaded, request: Inference) -> list[Call]:
    if isinstance(predictor, TablePredictor):
        return [partial(_answer_many, predictor, request.inputs)]
    images = request.inputs.get("image")
    if images is None or len(request.inputs) > 1:
        raise Problem(400, "This model takes one input, `image`.")
    if images.dtype.kind == "O":
        images = images.ravel()
    elif images.dtype != np.uint8 or images.ndim != 4 or images.shape[3] != 3:
        raise Problem(400, "`image` must be BYTES, of encoded files, or UINT8 of the shape [n, height, width, 3].")
    if len(images) > MOST_IMAGES:
        raise Problem(400, f"A request takes at most {MOST_IMAGES:,} images.")
    scale = (request.header.get("parameters") or {}).get("microns_per_pixel")
    return [partial(_answer_image, predictor, each, scale) for each in images]


def _answer_image(predictor: ImagePredictor, image: bytes | str | Array | None, scale: float | None) -> list[Answer]:
    if isinstance(image, np.ndarray):
        Image.fromarray(image).save(file := io.BytesIO(), "BMP")  # a copy with a header, for the one way in
        return predictor.image(file.getvalue(), scale, None)
    try:
        content = image if isinstance(image, bytes) else base64.b64decode(image or "", validate=True)
    except ValueError:
        raise Problem(400, "In JSON, each element of `image` is a file in base64.") from None
    return predictor.image(content, scale, None)


def _reply(predictor: Loaded, request: Inference, answers: Sequence[Answer]) -> Reply:
    """A tensor has no place for one row's error, so that fails the request."""
    if isinstance(answers, Bulk):
        found = answers.predictions
        labels, review = [predictor.classes[label] for label in found.labels.tolist()], found.review.tolist()
        probabilities = found.probabilities.ravel().tolist()
    else:
        labels, review, probabilities = [], [], []
        for row, answer in enumerate(answers):
            if "error" in answer:
                raise Problem(400, f"Row {row}: {answer['error']['detail']}")
            labels.append(answer["label"])
            review.append(answer["review"])
            probabilities += answer["probabilities"].values()
    rows = len(labels)
    heading = {"model_name": predictor.version.model, "model_version": str(predictor.version.version)}
    outputs: dict[str, tuple[str, list[int], list[Any]]] = {
        "label": ("BYTES", [rows], labels),
        "probabilities": ("FP32", [rows, len(predictor.classes)], probabilities),
        "review": ("BOOL", [rows], review),
    }
    body, length = request.reply(heading, outputs)
    if length is None:
        return [(b"content-type", b"application/json")], body
    return [(b"content-type", b"application/octet-stream"), (HEADER_LENGTH, b"%d" % length)], body
