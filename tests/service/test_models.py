from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.samples import RECORD, clinic
from tests.service.conftest import QUICK
from tests.service.server import problem


def train(server, model, seed, **options):
    return server.run("train", dataset=server.dataset(clinic(80, seed)), model=model, **QUICK, **options)


def served(server, ref):
    return server.predict(ref, RECORD).json().get("version")


def test_a_later_version_goes_live_only_when_asked(server):
    train(server, "life", 1), train(server, "life", 2)
    assert (served(server, "life"), served(server, "life@2")) == (1, 2)
    train(server, "life", 3, promote=True)
    assert served(server, "life") == 3
    for alias, version in (("live", 2), ("next", 3)):
        server.put(f"/v1/models/life/aliases/{alias}", json={"version": version}).raise_for_status()
    assert (served(server, "life"), served(server, "life@next")) == (2, 3)
    assert "no model 'life@9'" in problem(server.put("/v1/models/life/aliases/live", json={"version": 9}), 404)
    assert "`alias`" in problem(server.put("/v1/models/life/aliases/7", json={"version": 1}), 422)
    [listed] = [item for item in server.get("/v1/models").json()["items"] if item["model"] == "life"]
    assert (listed["versions"], listed["aliases"]) == ([1, 2, 3], {"live": 2, "next": 3})

    assert "is live" in problem(server.delete("/v1/models/life@2"), 409)
    assert "always has" in problem(server.delete("/v1/models/life/aliases/live"), 409)
    assert server.delete("/v1/models/life@3").status_code == 204
    assert (served(server, "life@3"), served(server, "life@next"), served(server, "life")) == (None, None, 2)
    job = server.get("/v1/models/life").json()["job"]
    assert server.delete("/v1/models/life").status_code == 204
    assert served(server, "life@1") is None
    assert not list(server.data.glob(f"store/jobs/{job}/*/model"))
    assert train(server, "life", 1)["result"]["version"] == served(server, "life") == 4


def test_the_page_gives_the_schema_and_the_scores(server, trained):
    page = server.get("/v1/models/clinic", headers=server.key("predict")).json()
    assert [column["name"] for column in page["columns"]] == list(RECORD)
    assert page["columns"][-1]["categories"] == ["Mild", "None", "Severe"]
    assert (page["metrics"], page["contains_training_rows"]) == (trained["result"]["metrics"], True)


def test_each_answer_is_from_the_version_it_names_while_the_alias_moves(server):
    train(server, "swap", 1), train(server, "swap", 2)
    expected = {version: server.answer(f"swap@{version}", RECORD)["probabilities"] for version in (1, 2)}
    with ThreadPoolExecutor(4) as threads:
        responses = threads.map(lambda _: server.predict("swap", RECORD), range(1500))
        for move in range(20):
            server.put("/v1/models/swap/aliases/live", json={"version": 2 - move % 2}).raise_for_status()
        bodies = [response.raise_for_status().json() for response in responses]
    assert {body["version"] for body in bodies} == {1, 2}
    assert all(body["predictions"][0]["probabilities"] == pytest.approx(expected[body["version"]]) for body in bodies)


def test_a_checkpoint_uploaded_again_answers_and_evaluates_the_same(server, table, trained):
    content = server.get("/v1/models/clinic/checkpoint").content
    response = server.post("/v1/models/again/versions", files={"file": ("m.zip", content)})
    assert (response.status_code, response.json()) == (201, {"model": "again", "version": 1})
    assert server.answer("again", RECORD) == server.answer("clinic", RECORD)
    assert server.run("evaluate", dataset=server.dataset(clinic()[:9]), model="again")["result"]["overlap"]["rows"] == 9

    damaged = content[:-900] + bytes(200) + content[-700:]
    assert "damaged" in problem(server.post("/v1/models/again/versions", files={"file": damaged}), 422)
    for name in ("..%2Fx", "a@1", ".hidden", "x" * 65):
        assert "`name`" in problem(server.post(f"/v1/models/{name}/versions", files={"file": content}), 422)


def test_a_corrupt_checkpoint_fails_alone_and_cannot_go_live(server):
    train(server, "rot", 1)
    [file] = server.data.glob(f"store/jobs/{train(server, 'rot', 2)['id']}/*/model/checkpoint.zip")
    file.write_bytes(b"rotten")
    assert "rot@2 cannot be loaded" in problem(server.predict("rot@2", RECORD), 500)
    assert "damaged" in problem(server.put("/v1/models/rot/aliases/live", json={"version": 2}), 500)
    assert served(server, "rot") == 1
