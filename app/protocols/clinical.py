"""What the routes of FHIR, CDS Hooks and HL7 v2 share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Query, Request

from app.errors import Problem
from app.protocols.mapping import Mapping
from app.routes.common import note
from app.service import Service
from app.serving.predictors import TablePredictor, Version

Result = TypeVar("Result")
AsOf = Annotated[
    str | None, Query(max_length=40, description="Fixes the patient's age and what is stale. By default now.")
]


@dataclass(frozen=True)
class Mapped:
    version: Version
    mapping: Mapping
    predictor: TablePredictor


async def mapped_model(request: Request, service: Service, ref: str) -> Mapped:
    version = await service.directory.version(ref)
    note(request, model=version.model, version=version.version)
    if version.model not in service.directory.mappings:
        await service.directory.catch_up()
    predictor, mapping = await service.models.get(version), service.directory.mappings.get(version.model)
    if mapping is None:
        raise Problem(409, f"The model has no mapping. An admin saves one by `PUT /v1/models/{version.model}/mapping`.")
    if gaps := predictor.gaps(mapping):
        raise Problem(409, f"The model's mapping does not cover version {version.version}. {' '.join(gaps)}")
    assert isinstance(predictor, TablePredictor)
    return Mapped(version, mapping, predictor)


async def answer_body(
    request: Request, service: Service, model: Mapped, work: Callable[[bytes], Result], limit: int | None = None
) -> Result:
    async with service.admission.body(request.receive, request.headers.get("content-length"), limit) as body:
        [result] = await service.admission.in_threads([lambda: work(body)], request.receive)
    model.predictor.counter.inc()
    return result
