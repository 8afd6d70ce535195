"""One made-up patient, `RECORD`, as each hospital protocol would send her, and independent readers of our answers."""

import time
import uuid

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from fhir.resources.R4B.operationoutcome import OperationOutcome
from fhir.resources.R4B.riskassessment import RiskAssessment
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message

ISSUER, PUBLIC_URL = "https://records.example", "https://microtome.example/"
PRIVATE_KEYS = {"ES384": ec.generate_private_key(ec.SECP384R1()), "RS384": rsa.generate_private_key(65537, 2048)}
KEY_SET = {
    "keys": [
        jwt.get_algorithm_by_name(name).to_jwk(key.public_key(), as_dict=True) | {"kid": name}
        for name, key in PRIVATE_KEYS.items()
    ]
}
AS_OF, TAKEN = "2024-06-01", "2024-05-20T08:00:00Z"
MAPPING = {
    "outcome": {"class": "yes", "text": "Diabetes | within <b>a year</b>"},
    "applies_to": {"age": [30, 79], "sex": ["female"]},
    "columns": {
        "Age": {"patient": "age"},
        "glucose": {"loinc": ["2339-0", "15074-8"], "unit": "mg/dL", "max_age_days": 365},
        "BMI": {"loinc": ["39156-5"], "unit": "kg/m2"},
        "Pulse": {"loinc": ["8867-4"], "unit": "/min"},
        "Pain": {"codes": [{"system": "urn:local", "code": "PAIN"}], "values": {"0": "None", "P3": "Severe"}},
    },
}
PATIENT = {"resourceType": "Patient", "id": "p1", "gender": "female", "birthDate": "1962-06-02"}


def observation(code, value, unit=None, when=TAKEN, system="http://loinc.org", **more):
    quantity = {"value": value, "unit": "as labelled"} | ({"code": unit} if unit else {})
    valued = (
        {"valueCodeableConcept": {"coding": [{"code": value}]}}
        if isinstance(value, str)
        else {"valueQuantity": quantity}
    )
    about = {"subject": {"reference": "Patient/p1"}, "code": {"coding": [{"system": system, "code": code}]}}
    timed = {"effectiveDateTime": when} if when else {}
    return {"resourceType": "Observation", "id": f"o{code}", "status": "final", **about, **timed, **valued, **more}


def glucose(value=148.5, unit="mg/dL", **more):
    return observation("2339-0", value, unit, **more)


OTHERS = [
    observation("39156-5", 31, "kg/m2"),
    observation("8867-4", 70, "{beats}/min"),
    observation("PAIN", "P3", system="urn:local"),
]


def bundle(*resources):
    return {"resourceType": "Bundle", "type": "collection", "entry": [{"resource": each} for each in resources]}


def obx(code, value, unit="", status="F", when="20240520080000", kind="NM"):
    return f"OBX|1|{kind}|{code}||{value}|{unit}|||||{status}|||{when}"


PID = "PID|1||77^^^H^MR||O\\T\\Test^Pat||19620602|F"
OTHER_OBX = [obx("39156-5^BMI^LN", 31, "kg/m2"), obx("8867-4", 70, "bpm"), obx("PAIN^^L", "P3^Bad", kind="CWE")]


def oru(*segments, version="2.5.1", kind="ORU^R01", patient=PID, end="\r"):
    header = f"MSH|^~\\&|LAB|WARD|MT|H|20240521090000+0100||{kind}|42|P|{version}"
    return end.join([header, patient, "OBR|1|9||PANEL", *segments]).encode()


def token(path, algorithm="ES384", key=None, **claims):
    now = int(time.time())
    claims = {
        "iss": ISSUER,
        "aud": PUBLIC_URL + path[1:],
        "exp": now + 300,
        "iat": now,
        "jti": uuid.uuid4().hex,
    } | claims
    claims = {name: value for name, value in claims.items() if value is not None}
    return {
        "Authorization": f"Bearer {jwt.encode(claims, key or PRIVATE_KEYS[algorithm], algorithm, {'kid': algorithm})}"
    }


def risk(response):
    assert (response.status_code, response.headers["content-type"]) == (200, "application/fhir+json"), response.text
    assert "null" not in response.text and "[]" not in response.text
    RiskAssessment.model_validate_json(response.content)
    return response.json()


def outcome(response, status):
    assert response.status_code == status, response.text
    return OperationOutcome.model_validate_json(response.content).issue[0].diagnostics


def parsed(response):
    """Its segments by name, once hl7apy has found it valid."""
    assert "hl7-v2" in response.headers["content-type"]
    parse_message(response.text, validation_level=VALIDATION_LEVEL.TOLERANT).validate()
    found = {}
    for each in parse_message(response.text, find_groups=False).children:
        found.setdefault(each.name, []).append(each)
    return found
