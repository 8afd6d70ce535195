"""HL7 v2 over HTTP: an ORU^R01 in, and out an ORU^R01 with the prediction, an ACK or JSON."""

from typing import Any, Literal

import orjson
from fastapi import Request, Response
from python_multipart.multipart import parse_options_header

from app.errors import Problem, as_problem, validated
from app.protocols.assessment import Assessment, Moment, assess
from app.protocols.clinical import AsOf, Mapped, mapped_model
from app.protocols.hl7_chart import read_chart
from app.protocols.hl7_messages import MEDIA_TYPES, Field, Message, acknowledgement, reply, segment, timestamp
from app.protocols.shapes import wants_json
from app.routes.common import Anyone, Serving, body_schema, new_router, note
from models.errors import InputError
from models.inputs.dialect import TextOptions

router = new_router("Hospital systems")
MOST_BYTES = 16 << 20


@router.post("/hl7/{ref}", response_class=Response, openapi_extra=body_schema("string", MEDIA_TYPES[0], "text/plain"))
async def hl7_predict(
    ref: str, request: Request, service: Serving, _: Anyone, reply: Literal["oru", "ack"] = "oru", as_of: AsOf = None
) -> Response:
    """A message that cannot be used gets an ACK with an ERR segment. `Accept: application/json` gives JSON."""
    given, options = parse_options_header(request.headers.get("content-type"))
    media_type = f"{MEDIA_TYPES[given.decode('latin-1').lower() == MEDIA_TYPES[1]]}; charset=utf-8"
    encoding = validated(TextOptions, {"encoding": options.get(b"charset", b"utf-8").decode("latin-1")}).encoding
    is_json, admission, message = wants_json(request.headers.get("accept", "")), service.admission, None
    try:
        async with admission.body(request.receive, request.headers.get("content-length"), MOST_BYTES) as body:
            # A stray byte in a name must not cost a patient their result, and no code or number has one.
            [parsed] = await admission.in_threads([lambda: Message(body.decode(encoding, "replace"))], request.receive)
        message, mapped, moment = parsed, await mapped_model(request, service, ref), Moment.of(as_of)
        [found] = await admission.in_threads(
            [lambda: assess(mapped.predictor, mapped.mapping, read_chart(parsed, mapped.mapping), moment)],
            request.receive,
        )
    except (Problem, InputError) as error:
        if is_json:
            raise
        problem = as_problem(error, "")
        note(request, status=problem.status)
        # Over HTTP, a fault of the message itself is told by the ACK alone: an engine would send it again on a 4xx.
        status = 200 if problem.status in (400, 415, 422) else problem.status
        return Response(acknowledgement(message, problem), status, problem.headers, media_type)
    mapped.predictor.counter.inc()
    if is_json:
        return Response(orjson.dumps(_as_json(found, mapped)), media_type="application/json")
    return Response(
        acknowledgement(parsed, None) if reply == "ack" else _as_oru(found, parsed, mapped), media_type=media_type
    )


def _as_json(found: Assessment, mapped: Mapped) -> dict[str, Any]:
    used = [
        {"column": each.column, "value": each.value, "unit": each.unit}
        | (
            {"from": each.result.reference, "at": each.result.when and each.result.when.isoformat()}
            if each.result
            else {}
        )
        for each in found.used
    ]
    return {**mapped.predictor.heading, "predictions": [found.answer | {"used": used, "missing": found.missing}]}


def _as_oru(found: Assessment, request: Message, mapped: Mapped) -> bytes:
    patient, when, text = request.named("PID")[0], timestamp(found.moment.now), found.mapping.outcome.text
    status, order = "P" if found.answer["review"] else "F", next(iter(request.named("OBR")), None)

    def result(number: int, kind: str, code: str, name: str, value: Field, unit: Field = "") -> str:
        return segment(
            "OBX", {1: str(number), 2: kind, 3: [code, name, "L"], 4: "1", 5: value, 6: unit, 11: status, 14: when}
        )

    segments = [
        segment("PID", {1: "1", **{field: patient.components(field) for field in (2, 3, 5, 7, 8)}}),
        segment(
            "OBR",
            {1: "1", 2: order.components(2) if order else "", 4: [mapped.version.ref, text, "L"], 7: when, 25: status},
        ),
        *(segment("NTE", {1: str(number), 3: each}) for number, each in enumerate(found.notes, start=1)),
        result(1, "NM", "PROBABILITY", text, f"{found.probability:.12f}", ["1", "fraction", "UCUM"]),
        result(2, "ST", "LABEL", "Predicted class", found.answer["label"]),
        result(3, "ST", "REVIEW", "Needs review", "Y" if found.answer["review"] else "N"),
    ]
    return reply(request, ["ORU", "R01", "ORU_R01"], segments)
