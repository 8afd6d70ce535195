"""CDS Hooks: a `patient-view` service for each mapped model. Only the prefetch is used, and no server is called."""

import re
import uuid
from typing import Any, Literal
from urllib.parse import quote

from fastapi import Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from app.bodies import parse_json
from app.errors import Problem, validated
from app.protocols.assessment import Assessment, Moment, NotApplicable, NotEnough, assess
from app.protocols.clinical import AsOf, Mapped, answer_body, mapped_model
from app.protocols.fhir_chart import entries, read_chart
from app.protocols.mapping import LOINC, Mapping
from app.routes.common import Anyone, Serving, body_schema, new_router
from app.serving.predictors import Explaining
from models.explanation.keywords import Vocabulary
from models.inputs.cells import fold

router = new_router("Hospital systems")
HOOK = "patient-view"
NEWEST = 10  # of each column: the very newest may have been withdrawn
SUMMARY_CHARACTERS, MAIN_VALUES = 139, 5
_MARKDOWN = re.compile(r"[!-/:-@\[-`{-~]")


class _Context(BaseModel):
    patient: str = Field(alias="patientId", min_length=1)


class _Call(BaseModel):
    hook: Literal["patient-view"]
    context: _Context
    prefetch: dict[str, Any] | None = None


def _queries(mapping: Mapping) -> dict[str, tuple[str, str]]:
    """By the folded name of each observed column: its prefetch key and its query."""
    found = {}
    for number, (name, source) in enumerate(mapping.sources.items(), start=1):
        measure = source.measure(name) if source.loinc else None
        codes = sorted(source.keys | {(LOINC, panel) for panel in (measure.panels if measure else [])})
        if codes:
            listed = ",".join(
                "|".join(quote(re.sub(r"([\\,|$])", r"\\\1", part), safe=":/") for part in code) for code in codes
            )
            query = f"Observation?patient={{{{context.patientId}}}}&code={listed}&_sort=-date&_count={NEWEST}"
            found[name] = f"column{number}", query
    return found


@router.get("/cds-services")
async def cds_discovery(service: Serving, _: Anyone) -> dict[str, Any]:
    services = [
        {
            "id": name,
            "hook": HOOK,
            "title": mapping.outcome.text,
            "description": f"The probability of: {mapping.outcome.text}. Microtome is not a certified medical device.",
            "prefetch": {"patient": "Patient/{{context.patientId}}", **dict(_queries(mapping).values())},
        }
        for name, mapping in service.directory.mappings.items()
    ]
    return {"services": services}


@router.post("/cds-services/{id}", openapi_extra=body_schema("object", "application/json"))
async def cds_patient_view(id: str, request: Request, service: Serving, _: Anyone, as_of: AsOf = None) -> JSONResponse:
    """One card, or none for a patient whom the model does not apply to."""
    mapped, moment = await mapped_model(request, service, id), Moment.of(as_of)
    return JSONResponse(
        {
            "cards": await answer_body(
                request, service, mapped, lambda body: _cards(body, mapped, moment, service.vocabulary)
            )
        }
    )


def _cards(body: bytes, mapped: Mapped, moment: Moment, vocabulary: Vocabulary) -> list[dict[str, Any]]:
    call, mapping = validated(_Call, parse_json(body, 400), 400), mapped.mapping
    prefetch = call.prefetch or {}
    found = [entry for resource in prefetch.values() if resource is not None for entry in entries(resource)]
    if not any(entry.resource["resourceType"] == "Patient" for entry in found):
        raise Problem(
            412, "The prefetch has no Patient. `GET /cds-services` lists the queries that this service needs."
        )
    chart, subject = read_chart(found, mapping)
    if subject != f"Patient/{call.context.patient.removeprefix('Patient/')}":
        raise Problem(400, "The prefetched Patient is not the one of `context.patientId`.")
    try:
        assessment = assess(mapped.predictor, mapping, chart, moment, Explaining(mapping.outcome.label, vocabulary))
    except NotApplicable:
        return []
    except NotEnough as error:
        raise Problem(412, str(error)) from None
    # Null says that there is no such result. A query that failed or was not run says nothing of the kind.
    keys = {name: key for name, (key, _) in _queries(mapping).items()}
    has_failed = any(each and each["resourceType"] == "OperationOutcome" for each in prefetch.values())
    follows_ours = not prefetch.keys().isdisjoint(keys.values())
    for name in assessment.missing:
        if (key := keys.get(fold(name))) and (_is_unanswered(prefetch, key) if follows_ours else has_failed):
            raise Problem(412, f"The prefetch query for {name!r} failed, or was not run.")
    return [_card(assessment, mapped)]


def _is_unanswered(prefetch: dict[str, Any], key: str) -> bool:
    return key not in prefetch or (prefetch[key] or {}).get("resourceType") == "OperationOutcome"


def _card(found: Assessment, mapped: Mapped) -> dict[str, Any]:
    def text(words: object) -> str:
        return _MARKDOWN.sub(
            lambda mark: mark[0] if mark[0] in ".,%/" else f"\\{mark[0]}", " ".join(str(words).split())
        )

    answer, explanation = found.answer, found.answer["explanation"]
    ending, shares = f": {found.percent}" + " (needs review)" * answer["review"], explanation["contributions"]
    main = sorted(found.used, key=lambda each: -abs(shares[each.column]))[:MAIN_VALUES]
    detail = [
        f"The usual probability is {explanation['base_rate']:.1%}. What moves this patient's most:",
        "\n".join(f"- {text(each)}: {100 * shares[each.column]:+.1f} points" for each in main),
        *map(text, found.notes),
        "This is not a certified medical device.",
    ]
    return {
        "uuid": str(uuid.uuid4()),
        "summary": found.mapping.outcome.text[: SUMMARY_CHARACTERS - len(ending)] + ending,
        "detail": "\n\n".join(detail),
        "indicator": "warning" if answer["label"] == found.outcome else "info",
        "source": {"label": f"Microtome model {mapped.version.ref}"},
        "extension": {"microtome.probability": found.probability, "microtome.review": answer["review"]},
    }
