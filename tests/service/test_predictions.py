import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.programs import until
from tests.samples import RECORD, clinic, tile, to_csv
from tests.service.conftest import QUICK
from tests.service.server import Server, problem

URL = "/v1/models/clinic/predict"
JSON, CSV = {"content-type": "application/json"}, {"content-type": "text/csv"}
pytestmark = pytest.mark.usefixtures("trained")


def risks(response):
    assert response.status_code == 200, response.text
    return [answer["probabilities"]["Yes"] for answer in response.json()["predictions"]]


def test_the_answer(server):
    body = server.predict("clinic", RECORD | {"Glucose": 165}).json()
    [answer] = body.pop("predictions")
    assert body.pop("threshold") == pytest.approx(sum(row["Outcome"] == "Yes" for row in clinic()) / 200, abs=0.02)
    assert body == {"model": "clinic", "version": 1, "calibrated": True, "positive": "Yes"}
    assert answer.pop("probabilities") == pytest.approx({"No": 0, "Yes": 1}, abs=0.1)
    assert answer == {"label": "Yes", "plausible": ["Yes"], "review": False, "warnings": []}


def test_the_label_follows_the_threshold_right_up_to_it(server):
    body = server.predict("clinic", *(RECORD | {"Glucose": 100 + step / 20} for step in range(1000))).json()
    called = [(a["label"] == "Yes", a["probabilities"]["Yes"] >= body["threshold"]) for a in body["predictions"]]
    assert set(called) == {(True, True), (False, False)}


def test_every_way_of_sending_rows_gives_the_same_answers(server):
    records = clinic(12, seed=5)
    expected = pytest.approx(risks(server.predict("clinic", *records)))
    loose = [{f" {name.upper()}": str(value).lower() for name, value in reversed(row.items())} for row in records]
    european = to_csv(records, delimiter=";").replace(b".", b",")
    assert risks(server.predict("clinic@live", *loose)) == expected
    assert risks(server.post(URL, content=to_csv(records), headers=CSV)) == expected
    assert risks(server.post(URL, content=b"Ward 7\n\n" + european, headers=CSV)) == expected
    assert risks(server.post(URL, files={"file": ("a.csv", to_csv(records))})) == expected
    assert risks(server.post(URL, content=iter([json.dumps({"records": records}).encode()]), headers=JSON)) == expected
    assert risks(server.predict("clinic@1", *records * 500))[-12:] == expected


def test_callers_who_arrive_together_each_get_their_own_rows(server):
    records = clinic(300, seed=6)
    expected = risks(server.predict("clinic", *records))
    with ThreadPoolExecutor(16) as threads:
        sent = [row | {"Age": "old"} if number % 7 == 0 else row for number, row in enumerate(records)]
        responses = list(threads.map(lambda record: server.predict("clinic", record), sent))
    for number, response in enumerate(responses):
        if number % 7 == 0:
            assert "'Age' is not a finite number" in problem(response, 422)
        else:
            assert risks(response) == pytest.approx([expected[number]])


@pytest.mark.parametrize(
    ("change", "warning", "review"),
    [
        ({"BMI": None}, "'BMI' is missing, and was filled in.", False),
        ({"Pulse": None}, "'Pulse' is missing, and was filled in.", True),
        ({"Pain": "Unbearable"}, "'Pain' has a category that was not seen in training.", True),
        ({"Age": 455}, "'Age' is far outside the range seen in training.", True),
        ({"Pain": "None"}, None, False),
    ],
)
def test_odd_values_are_answered_with_a_warning(server, change, warning, review):
    answer = server.answer("clinic", RECORD | {"Glucose": 165} | change)
    assert (answer["warnings"], answer["review"]) == ([warning] if warning else [], review)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({name.replace("Glucose", "Glucoze"): value for name, value in RECORD.items()}, "no column 'Glucose'"),
        (RECORD | {"Glucose": None}, "Too much is missing: 'Glucose'"),
        (RECORD | {"Pulse": "fast"}, "'Pulse' is not a finite number"),
        (RECORD | {"Pulse": 1e308}, "'Pulse' is not a finite number"),
        (RECORD | {"Pulse": [70]}, "'Pulse' is not a finite number"),
        (RECORD | {"Pain": {"a": 1}}, "'Pain' must be one category"),
        ([1, 2, 3], "must be a JSON object"),
    ],
)
def test_a_bad_record_fails_alone(server, record, cause):
    assert cause in problem(server.predict("clinic", record), 422)
    before, bad, after = server.predict("clinic", RECORD, record, RECORD).json()["predictions"]
    assert cause in bad["error"]["detail"]
    assert before["label"] == after["label"] == "Yes"


def test_a_bad_csv_row_is_named_by_its_line(server):
    response = server.post(URL, content=to_csv([RECORD, RECORD | {"Age": "old"}]), headers=CSV)
    assert "line 3: The value of 'Age'" in response.json()["predictions"][1]["error"]["detail"]


def test_an_image_is_refused_by_a_table_model(server):
    image = tile("normal", 0)
    assert "table records" in problem(server.post(URL, content=image, headers={"content-type": "image/png"}), 415)
    assert "table records" in problem(server.post(URL, files={"file": ("a.png", image)}), 415)


@pytest.mark.parametrize("url", [URL, "/v1/jobs/train", "/v1/keys"])
@pytest.mark.parametrize(
    "body",
    [
        b"\x89PNG\r\n\x1a\nMARKED",
        b'{"records": [{"MARKED": NaN}]}',
        b'{"records": "MARKED\\ud800"}',
        b'{"records": "MARKED", "seed": "MARKED", "role": "MARKED"}',
        b'["MARKED"]',
        b"[" * 100_000,
        b"",
    ],
    ids=lambda body: repr(body[:20]),
)
def test_a_malformed_body_is_refused_and_never_repeated(server, url, body):
    assert "MARKED" not in problem(server.post(url, content=body, headers=JSON), 422)
    assert "application/json" in problem(server.post(url, content=body, headers={"content-type": "image/png"}), 415)


def test_unknown_fields_models_and_routes_are_refused(server):
    assert "`explain` is not a known" in problem(server.post(URL, json={"records": [RECORD], "explain": 1}), 422)
    for ref in ("absent", "clinic@2", "clinic@", "..%2Fx"):
        assert "no model" in problem(server.predict(ref, RECORD), 404)
    assert "/docs" in problem(server.get("/v1/nothing"), 404)
    assert "/docs" in problem(server.put("/v1/datasets"), 405)


def test_logs_are_json_with_request_ids_and_hold_no_values(server):
    server.predict("clinic", RECORD | {"Pain": "MARKED", "Age": "MARKED"})
    server.upload(b"a,b\nMARKED,2,3\n", "MARKED.csv")
    server.get("/v1/datasets/MARKED?x=MARKED")
    response = server.post(URL, json={"records": [RECORD]}, headers={"x-request-id": "trace-1"})
    assert response.headers["x-request-id"] == "trace-1"
    assert server.get("/healthz").headers["x-request-id"] != server.get("/healthz").headers["x-request-id"]
    until(lambda: "trace-1" in server.log)
    entries = [json.loads(line) for line in server.log.split("\n")[:-1]]
    [entry] = [entry for entry in entries if entry.get("request_id") == "trace-1"]
    assert (entry["route"], entry["status"], entry["key"]) == ("/v1/models/{ref}/predict", 200, "admin")
    metrics = server.get("/metrics").text
    assert 'microtome_predictions_total{model="clinic",version="1"}' in metrics
    assert 'route="/v1/datasets/{id}",status="404"' in metrics
    assert "MARKED" not in server.log + metrics


def test_a_small_gateway_keeps_to_its_limits(server, tmp_path):
    def endless(start=b""):
        yield start
        for _ in range(4000):
            yield b" " * 65536
        pytest.fail("The server read on past its limit.")

    checkpoint = server.get("/v1/models/clinic/checkpoint").content
    with Server(tmp_path, max_upload_mb="1", max_predict_mb="1", model_cache_mb="1") as small:
        for name in ["clinic", *(f"copy{number}" for number in range(20))]:
            small.post(f"/v1/models/{name}/versions", files={"file": checkpoint}).raise_for_status()
            assert small.answer(name, RECORD) == server.answer("clinic", RECORD)
        [loaded] = [line for line in small.get("/metrics").text.splitlines() if line.startswith("microtome_loaded")]
        assert 0.8 < float(loaded.split()[1]) / 2**20 <= 1

        part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
        form = {"content-type": "multipart/form-data; boundary=b"}
        assert "1 MiB" in problem(small.post("/v1/datasets", content=endless(part), headers=form), 413)
        assert "1 MiB" in problem(small.post(URL, content=endless(), headers=JSON), 413)
        assert "4 MiB" in problem(small.post("/v1/jobs/train", content=endless(), headers=JSON), 413)
        assert not list(small.data.glob("store/uploads/*"))
        assert small.answer("clinic", RECORD) == server.answer("clinic", RECORD)
        if (mapped := Path(f"/proc/{small.process.pid}/maps")).exists():
            assert "libtorch" not in mapped.read_text()


def test_many_rows_at_once_get_the_answers_that_each_gets_among_a_few(server):
    def renamed(rows):
        return [row | {"Outcome": {"Yes": '100% "sure"', "No": "%b"}[row["Outcome"]]} for row in rows]

    server.run("train", dataset=server.dataset(renamed(clinic())), model="bulk", missing={"Pulse": [0]}, **QUICK)
    odd = [{"Pain": "Unheard of"}, {"Glucose": 9000}, {"Pulse": 0}, {"Pain": None}]
    for more in ([], [{"Age": "61"}], [{"Age": "old"}]):
        rows = [row | change for row, change in zip(clinic(800, 4), [*odd, *more, *[{}] * 800], strict=False)]
        few = [
            each
            for start in range(0, 800, 50)
            for each in server.predict("bulk", *rows[start : start + 50]).json()["predictions"]
        ]
        as_csv = server.post("/v1/models/bulk/predict", content=to_csv(rows), headers={"Content-Type": "text/csv"})
        for response in (server.predict("bulk", *rows), as_csv):
            for found, expected in zip(response.json()["predictions"], few, strict=True):
                if "error" in expected:
                    assert expected["error"]["detail"] in found["error"]["detail"]
                else:
                    assert found == expected | {"probabilities": pytest.approx(expected["probabilities"])}
