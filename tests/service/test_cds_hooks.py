import socket
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.samples import RECORD
from tests.service.records import AS_OF, OTHERS, PATIENT, bundle, glucose, outcome, token

PATH, FAILED = "/cds-services/mapped", {"resourceType": "OperationOutcome", "issue": []}
PREFETCH = {"patient": PATIENT, **{f"column{n}": bundle(each) for n, each in enumerate([glucose(), *OTHERS], start=2)}}
pytestmark = pytest.mark.usefixtures("mapped")


@pytest.fixture
def call(server):
    def post(prefetch=PREFETCH, headers=None, **more):
        request = {"hook": "patient-view", "hookInstance": "1", "context": {"patientId": "p1"}, "prefetch": prefetch}
        return server.post(PATH, json=request | more, params={"as_of": AS_OF}, headers=headers)

    return post


def test_discovery_lists_each_mapped_model_with_its_queries(server):
    [service] = [each for each in server.get("/cds-services").json()["services"] if each["id"] == "mapped"]
    assert (service["hook"], list(service["prefetch"])) == ("patient-view", list(PREFETCH))
    assert service["prefetch"]["column2"].startswith(
        "Observation?patient={{context.patientId}}&code=http://loinc.org|15074-8,http://loinc.org|2339-0&"
    )


def test_a_card_gives_the_probability_and_the_main_values_and_no_server_is_called(server, call):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        [card] = call(fhirServer=f"http://127.0.0.1:{listener.getsockname()[1]}").json()["cards"]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    expected = server.answer("mapped", RECORD)["probabilities"]["Yes"]
    assert card["extension"]["microtome.probability"] == pytest.approx(expected)
    assert card["summary"].endswith(f": {expected:.1%}")
    assert (card["indicator"], card["source"]) == ("warning", {"label": "Microtome model mapped@1"})
    assert card["detail"].split("\n")[2].startswith("- Glucose 148.5 mg/dL")


def test_null_is_no_result_and_a_patient_whom_it_is_not_for_gets_no_card(call):
    assert "needs review" in call(PREFETCH | {"column4": None}).json()["cards"][0]["summary"]
    assert call(PREFETCH | {"patient": PATIENT | {"gender": "male"}}).json() == {"cards": []}


@pytest.mark.parametrize(
    "prefetch",
    [
        None,
        PREFETCH | {"patient": None},
        PREFETCH | {"column3": FAILED},
        PREFETCH | {"column2": None},
        {name: each for name, each in PREFETCH.items() if name != "column3"},
        {"Patient": PATIENT, "Observation": None},
    ],
)
def test_needed_data_that_is_absent_is_a_412(call, prefetch):
    assert outcome(call(prefetch), 412)


def test_another_patient_or_hook_is_refused(call):
    assert "context.patientId" in outcome(call(context={"patientId": "p2"}), 400)
    assert "hook" in outcome(call(hook="order-sign"), 400)


@pytest.mark.parametrize("algorithm", ["ES384", "RS384"])
def test_a_signed_jwt_works_once_and_only_there(server, call, algorithm):
    assert server.get("/cds-services", headers=token("/cds-services", algorithm)).status_code == 200
    assert call(headers=(headers := token(PATH, algorithm))).json()["cards"]
    assert "used before" in outcome(call(headers=headers), 401)
    assert server.get("/v1/models", headers=token("/v1/models", algorithm)).status_code == 401


@pytest.mark.parametrize(
    "fault",
    [
        {"key": ec.generate_private_key(ec.SECP384R1())},
        {"algorithm": "HS256", "key": "a" * 32},
        {"iss": "https://other.example"},
        {"aud": "https://other.example/cds-services/mapped"},
        {"exp": 1},
        {"exp": time.time() + 86_400},
        {"jti": None},
    ],
)
def test_any_other_jwt_is_refused(call, fault):
    assert outcome(call(headers=token(PATH, **fault)), 401)
