"""A model of the Framingham table, through every protocol, and the public messages."""

import json

import pytest

from tests.service.records import bundle, observation, obx, oru, outcome, parsed, risk

MEASURED = {
    "totChol": ("2093-3", "mg/dL", 240),
    "sysBP": ("8480-6", "mm[Hg]", 150),
    "diaBP": ("8462-4", "mm[Hg]", 92),
    "BMI": ("39156-5", "kg/m2", 28.5),
    "heartRate": ("8867-4", "/min", 75),
    "glucose": ("2339-0", "mg/dL", 95),
    "cigsPerDay": ("64218-1", "/d", 10),
}
ABSENT = ["education", "currentSmoker", "BPMeds", "prevalentStroke", "prevalentHyp", "diabetes"]


@pytest.fixture(scope="module")
def framingham(server, real_data):
    dataset = server.dataset((real_data / "tables" / "framingham.csv").read_bytes())
    server.run(
        "train", dataset=dataset, label="TenYearCHD", model="chd", folds=2, classifier={"method": "auto", "budget": 10}
    )
    columns = {name: {"loinc": [code], "unit": unit} for name, (code, unit, _) in MEASURED.items()}
    columns["glucose"]["loinc"] += ["15074-8", "1554-5"]
    columns |= {"age": {"patient": "age"}, "male": {"patient": "sex", "values": {"male": 1, "female": 0}}}
    mapping = {
        "outcome": {"class": 1, "text": "Coronary heart disease within ten years"},
        "applies_to": {"age": [32, 70]},
    }
    server.put(
        "/v1/models/chd/mapping", json=mapping | {"columns": columns | {name: {"missing": True} for name in ABSENT}}
    ).raise_for_status()


@pytest.fixture(scope="module")
def small(server):
    """Models of one made-up column, so that a message with a single result can be answered."""
    for name, codes, unit, usual in [
        ("glucose", ["15074-8", "1554-5"], "mg/dL", 110),
        ("sbp", ["8480-6"], "mm[Hg]", 120),
        ("dbp", ["8462-4"], "mm[Hg]", 80),
        ("bmi", ["39156-5"], "kg/m2", 25),
        ("hdl", ["2085-9"], "mg/dL", 50),
        ("hct", ["20570-8"], "%", 40),
        ("hb", ["718-7", "20509-6"], "g/dL", 14),
    ]:
        dataset = server.dataset(
            [{name: usual * (0.6 + n * 7 % 40 / 50), "y": int(n * 7 % 40 > 15 + n % 9)} for n in range(40)]
        )
        server.run(
            "train", dataset=dataset, label="y", model=f"one-{name}", folds=2, classifier={"method": "logistic", "C": 1}
        )
        mapping = {"outcome": {"class": 1, "text": "Ill"}, "columns": {name: {"loinc": codes, "unit": unit}}}
        server.put(f"/v1/models/one-{name}/mapping", json=mapping).raise_for_status()


@pytest.fixture
def post(server, real_data):
    return lambda path, name, **options: server.post(
        path, content=(real_data / "records" / name).read_bytes(), **options
    )


def test_one_patient_gets_one_probability_through_every_protocol(server, framingham):
    record = {name: value for name, (*_, value) in MEASURED.items()} | {"age": 61, "male": 0} | dict.fromkeys(ABSENT)
    patient, when = (
        {"resourceType": "Patient", "id": "p1", "gender": "female", "birthDate": "1962-06-02"},
        {"as_of": "2024-06-01"},
    )
    results = bundle(patient, *(observation(code, value, unit) for code, unit, value in MEASURED.values()))
    order = [each["name"] for each in server.get("/v2/models/chd").json()["inputs"]]
    matrix = {"name": "input", "datatype": "FP64", "shape": [1, 15], "data": [record[name] for name in order]}
    hook = {"hook": "patient-view", "context": {"patientId": "p1"}, "prefetch": {"all": results}}
    message = oru(*(obx(f"{code}^^LN", value, unit) for code, unit, value in MEASURED.values()))
    found = [
        server.post("/v2/models/chd/infer", json={"inputs": [matrix]}).json()["outputs"][1]["data"][1],
        risk(server.post("/fhir/RiskAssessment/$predict", json=results, params=when | {"model": "chd"}))["prediction"][
            0
        ]["probabilityDecimal"],
        server.post("/cds-services/chd", json=hook, params=when).json()["cards"][0]["extension"][
            "microtome.probability"
        ],
        float(parsed(server.post("/hl7/chd", content=message, params=when))["OBX"][0].obx_5.value),
    ]
    assert found == pytest.approx([server.answer("chd", record)["probabilities"]["1"]] * 4, abs=1e-11)


@pytest.mark.parametrize(("name", "age"), [("synthea-Lupe_Little.json", 37), ("synthea-Patria_Schimmel.json", 45)])
def test_a_synthea_bundle_gives_its_newest_values(post, real_data, framingham, name, age):
    resources = [each["resource"] for each in json.loads((real_data / "records" / name).read_text())["entry"]]
    panel = max((each for each in resources if "component" in each), key=lambda each: each["effectiveDateTime"])
    diastolic, systolic = (each["valueQuantity"]["value"] for each in panel["component"])
    found = risk(post("/fhir/RiskAssessment/$predict?model=chd&as_of=2019-12-31", name))
    assert all(
        each in found["note"][0]["text"]
        for each in (f"age {age} years", f"sysBP {systolic:.4g} ", f"diaBP {diastolic:.4g} ")
    )
    assert {"reference": f"Observation/{panel['id']}"} in found["basis"]
    assert "aged 32 to 70" in outcome(post("/fhir/RiskAssessment/$predict?model=chd&as_of=2001-01-01", name), 422)


@pytest.mark.parametrize(
    ("name", "column", "status", "expected"),
    [
        ("Observation-f001", "glucose", 200, "glucose 113.5 mg/dL (2013-04-02)"),
        ("Observation-blood-pressure", "dbp", 200, "dbp 60 mm[Hg]"),
        ("Observation-blood-pressure-dar", "sbp", 200, "sbp 107 mm[Hg]"),
        ("Observation-blood-pressure-dar", "dbp", 422, "no usable result"),
        ("Observation-bmi", "bmi", 200, "bmi 16.2 kg/m2"),
        ("RiskAssessment-cardiac", "bmi", 400, "Send a Bundle"),
        ("RiskAssessment-riskexample", "bmi", 400, "Send a Bundle"),
    ],
)
def test_hl7s_own_fhir_examples(post, small, name, column, status, expected):
    response = post(f"/fhir/RiskAssessment/$predict?model=one-{column}", f"hl7-{name}.json")
    assert expected in (risk(response)["note"][0]["text"] if status == 200 else outcome(response, status))


def test_the_cds_hooks_samples(post, small, framingham):
    healthy, null = "cds-hooks-patient-view-unhealthy_patient.json", "cds-hooks-patient-view-null_prefetch.json"
    assert "hdl 37 mg/dL" in post("/cds-services/one-hdl", healthy).json()["cards"][0]["detail"]
    assert "no usable result" in outcome(post("/cds-services/chd", healthy), 412)
    assert "context.patientId" in outcome(post("/cds-services/chd", null), 400)


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("ORU-R01-RMGEAD", "glucose", "glucose 182 mg/dL (2002-02-15)"),
        ("LAB-ORU-1", "hct", "'hct' is preliminary"),
        ("LAB-ORU-1", "hb", "no usable result"),
        ("LRI_2.0-NG_CBC_Typ_Message", "hct", "hct 41 %"),
        ("LRI_2.0-NG_CBC_Typ_Message", "hb", "not a possible value in g/mL"),
    ],
)
def test_the_hl7_v2_samples(post, small, name, column, expected):
    answer = parsed(post(f"/hl7/one-{column}", f"{name}.hl7"))
    assert expected in " ".join(each.to_er7() for each in answer.get("NTE") or answer["ERR"])
