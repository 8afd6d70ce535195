"""FHIR R4: a Bundle in, and a RiskAssessment out. Its models load on first use."""

import asyncio
from functools import cache
from importlib.metadata import version
from typing import Annotated, Any

import orjson
from fastapi import Query, Request, Response

from app.bodies import parse_json
from app.errors import Problem
from app.protocols.assessment import Assessment, Moment, assess
from app.protocols.clinical import AsOf, Mapped, answer_body, mapped_model
from app.protocols.fhir_chart import entries, malformed, read_chart
from app.protocols.shapes import FHIR_JSON
from app.routes.common import Anyone, Serving, body_schema, new_router

router = new_router("Hospital systems")
MODELS = "urn:microtome:model"
READ = {"Patient", "Observation"}


@router.get("/fhir/metadata", response_class=Response)
async def fhir_capabilities(_: Anyone) -> Response:
    return Response(await asyncio.to_thread(_capabilities), media_type=FHIR_JSON)


@cache
def _capabilities() -> str:
    from fhir.resources.R4B.capabilitystatement import CapabilityStatement

    operation = {
        "name": "predict",
        "definition": "urn:microtome:operation:predict",
        "documentation": "POST one patient's Bundle, with the query parameters `model` and, optionally, `as_of`.",
    }
    return CapabilityStatement.model_validate(
        {
            "status": "active",
            "date": Moment.of(None).now.date(),
            "kind": "instance",
            "software": {"name": "Microtome", "version": version("microtome")},
            "implementation": {"description": "Microtome, which is not a certified medical device"},
            "fhirVersion": "4.0.1",
            "format": ["json", FHIR_JSON],
            "rest": [{"mode": "server", "resource": [{"type": "RiskAssessment", "operation": [operation]}]}],
        }
    ).model_dump_json()


@router.post("/fhir/RiskAssessment/$predict", response_class=Response, openapi_extra=body_schema("object", FHIR_JSON))
async def fhir_predict(
    request: Request, service: Serving, _: Anyone, model: Annotated[str, Query(max_length=200)], as_of: AsOf = None
) -> Response:
    """One patient's Bundle, or Parameters that hold one. The model needs a mapping."""
    mapped, moment = await mapped_model(request, service, model), Moment.of(as_of)
    if "xml" in request.headers.get("content-type", ""):
        raise Problem(415, f"Send FHIR as JSON, with `Content-Type: {FHIR_JSON}`.")

    def answer(body: bytes) -> bytes:
        found = list(entries(document := parse_json(body, 400)))
        if document["resourceType"] not in ("Bundle", "Parameters", *READ):
            raise Problem(400, "Send a Bundle of one patient's Patient and Observations, or Parameters that hold one.")
        chart, subject = read_chart(found, mapped.mapping)
        return _risk_assessment(assess(mapped.predictor, mapped.mapping, chart, moment), subject, mapped)

    return Response(await answer_body(request, service, mapped, answer), media_type=FHIR_JSON)


def _risk_assessment(found: Assessment, subject: str | None, mapped: Mapped) -> bytes:
    """Written directly: `fhir.resources` would take longer over it than all the rest of the request does."""

    def reference(target: str | None, display: str) -> dict[str, Any]:
        if target and not (isinstance(target, str) and target.isprintable() and target.strip()):
            raise malformed()
        return {"reference": target} if target else {"display": display}

    # A panel is the basis of two columns.
    basis = {
        each.result.reference or str(each): reference(each.result.reference, str(each))
        for each in found.used
        if each.result
    }
    review, ref = found.answer["review"], mapped.version.ref
    document = {
        "resourceType": "RiskAssessment",
        "status": "preliminary" if review else "final",
        "subject": reference(subject, "The patient of the request"),
        "occurrenceDateTime": found.moment.now.replace(microsecond=0),
        "method": {"coding": [{"system": MODELS, "code": ref}], "text": f"Microtome model {ref}"},
        **({"basis": list(basis.values())} if basis else {}),
        "prediction": [
            {
                "outcome": {"text": found.mapping.outcome.text},
                "probabilityDecimal": found.probability,
                "rationale": f"The probability is {found.percent}." + " A person should review it." * review,
            }
        ],
        "note": [{"text": text} for text in found.notes],
    }
    return orjson.dumps(document)
