import pytest
from fhir.resources.R4B.capabilitystatement import CapabilityStatement

from tests.samples import RECORD
from tests.service.records import AS_OF, OTHERS, PATIENT, bundle, glucose, observation, outcome, risk

OLDER, URL = "2024-01-01", "/fhir/RiskAssessment/$predict"
pytestmark = pytest.mark.usefixtures("mapped")


@pytest.fixture
def post(server):
    return lambda document, **query: server.post(URL, json=document, params={"model": "mapped", "as_of": AS_OF} | query)


def test_the_capability_statement_is_valid(server):
    statement = CapabilityStatement.model_validate_json(server.get("/fhir/metadata").content)
    assert statement.rest[0].resource[0].operation[0].name == "predict"


@pytest.mark.parametrize(
    "results",
    [
        [glucose()],
        [observation("15074-8", 148.5 / 18.0156, "mmol/L")],
        [glucose(1.485, "g/L")],
        [glucose(90, when=OLDER), glucose(), glucose(300, when="2024-06-03")],
        [
            glucose(),
            glucose(300, when="2024-05-30", status="entered-in-error"),
            glucose(9, when="2024-05-30", status="cancelled"),
        ],
        [glucose(status="corrected"), glucose(90)],
        [glucose(5, "furlongs", when=OLDER), glucose(when=None, effectivePeriod={"start": "2024-05-20"})],
        [
            glucose(
                when=None,
                issued="2024-05-20T08:00:00.0Z",
                subject={"reference": "https://h.example/r4/Patient/p1/_history/2"},
            )
        ],
        [observation("0000-0", 1, component=[{"code": {"coding": [{"code": "x"}]}}, glucose()])],
    ],
)
def test_the_newest_result_in_any_unit_gives_the_probability_of_the_plain_record(server, post, results):
    found = risk(post(bundle(*results, PATIENT, *OTHERS)))
    [prediction], expected = found["prediction"], server.answer("mapped", RECORD)["probabilities"]["Yes"]
    assert prediction["probabilityDecimal"] == pytest.approx(expected, abs=1e-9)
    assert f"{expected:.1%}" in prediction["rationale"]
    assert (found["status"], found["subject"], len(found["basis"])) == ("final", {"reference": "Patient/p1"}, 4)


def test_parameters_may_hold_the_bundle_and_as_of_fixes_the_age(post):
    document = {
        "resourceType": "Parameters",
        "parameter": [{"name": "bundle", "resource": bundle(PATIENT, glucose(), *OTHERS)}],
    }
    assert "Age 61 years" in risk(post(document))["note"][0]["text"]
    assert "Age 62 years" in risk(post(document, as_of="2024-06-02T09:00:00+02:00"))["note"][0]["text"]


@pytest.mark.parametrize(
    ("resources", "note"),
    [([glucose(status="preliminary"), *OTHERS], "preliminary"), ([glucose(), *OTHERS[::2]], "Missing: Pulse")],
)
def test_a_doubtful_record_is_answered_for_review(post, resources, note):
    found = risk(post(bundle(PATIENT, *resources)))
    assert found["status"] == "preliminary"
    assert note in str(found["note"])


@pytest.mark.parametrize(
    ("resources", "cause"),
    [
        ([glucose(8, "furlongs"), glucose(when=OLDER)], "not a known UCUM unit"),
        ([glucose(8, "kg"), glucose(when=OLDER)], "cannot be converted"),
        ([glucose(8, "10*999999999")], "not a known UCUM unit"),
        ([glucose(unit=None), glucose(when=OLDER)], "has no unit"),
        (
            [glucose(valueQuantity={"value": 5, "comparator": "<", "code": "mg/dL"}), glucose(when=OLDER)],
            "only a bound",
        ),
        ([glucose(148.5, "g/dL")], "not a possible value"),
        ([glucose(), glucose(90)], "different results"),
        ([glucose(when="2022-01-01")], "over 365 days"),
        ([glucose(status="entered-in-error")], "Too much is missing"),
        ([glucose(), observation("PAIN", "P9", system="urn:local", when="2024-05-30")], "none of the mapping's"),
        ([glucose(), PATIENT | {"id": "p2"}], "more than one patient"),
        ([glucose(subject={"reference": "Patient/p2"})], "more than one patient"),
    ],
)
def test_bad_results_never_become_a_risk(post, resources, cause):
    assert cause in outcome(post(bundle(PATIENT, *OTHERS, *resources)), 422)


@pytest.mark.parametrize(
    ("patient", "cause"),
    [
        ({"gender": "male"}, "only to female"),
        ({"gender": "unknown"}, "gives no sex"),
        ({"birthDate": "2010-01-01"}, "aged 30 to 79"),
        ({"deceasedBoolean": True}, "has died"),
    ],
)
def test_a_patient_whom_it_is_not_for_gets_no_probability(post, patient, cause):
    assert cause in outcome(post(bundle(PATIENT | patient, glucose(), *OTHERS)), 422)


def test_every_error_is_an_operation_outcome(server, post, trained):
    assert "no usable result" in outcome(post(bundle(PATIENT)), 422)
    assert "no mapping" in outcome(post(bundle(PATIENT), model="clinic"), 409)
    assert "no model" in outcome(post(bundle(PATIENT), model="absent"), 404)
    assert "as_of" in outcome(post(bundle(PATIENT), as_of="soon"), 422)
    assert "`model` is required" in outcome(server.post(URL, json={}), 422)
    assert "API key" in outcome(server.post(URL, headers={"Authorization": ""}), 401)
    assert "limit" in outcome(server.post(f"{URL}?model=mapped", content=b" " * (65 << 20)), 413)
    for broken in (
        [],
        {"resourceType": "Bundle", "entry": [1]},
        bundle(PATIENT, glucose() | {"code": 3}),
        bundle(PATIENT | {"birthDate": "1962-13-01"}),
        bundle(PATIENT, glucose(when="May")),
    ):
        assert outcome(post(broken), 400)
