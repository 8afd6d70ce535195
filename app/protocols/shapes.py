"""Each protocol's own shape for an error, whichever layer it comes from."""

import orjson

from app.errors import MEDIA_TYPE, Problem
from app.protocols.hl7_messages import MEDIA_TYPES, acknowledgement

FHIR_JSON = "application/fhir+json"
_ISSUES = {
    400: "invalid",
    401: "login",
    403: "forbidden",
    404: "not-found",
    405: "not-supported",
    409: "conflict",
    412: "required",
    413: "too-long",
    415: "not-supported",
    422: "processing",
    429: "throttled",
    503: "transient",
}


def wants_json(accept: str) -> bool:
    return "application/json" in accept and not any(each in accept for each in MEDIA_TYPES)


def shaped(problem: Problem, path: str, accept: bytes) -> tuple[int, str, bytes]:
    """The status, the media type and the body."""
    protocol, status, detail = path[1:].partition("/")[0], problem.status, problem.body["detail"]
    if protocol == "v2":
        return 400 if status == 422 else status, "application/json", orjson.dumps({"error": detail})
    if protocol in ("fhir", "cds-services"):
        issue = {"severity": "error", "code": _ISSUES.get(status, "exception"), "diagnostics": detail}
        outcome = orjson.dumps({"resourceType": "OperationOutcome", "issue": [issue]})
        return status, FHIR_JSON if protocol == "fhir" else "application/json", outcome
    if protocol == "hl7" and not wants_json(accept.decode("latin-1")):
        return status, f"{MEDIA_TYPES[0]}; charset=utf-8", acknowledgement(None, problem)
    return status, MEDIA_TYPE, orjson.dumps(problem.body)
