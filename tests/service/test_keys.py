import re

import pytest

from tests.samples import RECORD
from tests.service.conftest import QUICK
from tests.service.server import problem

ROLES = ["predict", "write", "admin"]
ADMIN_ONLY = r"/v1/(keys|webhooks|audit)|/mapping|/aliases/|/checkpoint|^DELETE /v1/models"
ANY_KEY = (
    r"/(predict|explain|transform)$|^GET /v1/models(?!.*/drift)|/metrics|/v2|/fhir|/cds-services|/hl7|/session|/samples"
)


def test_every_route_needs_a_key_of_its_role(server):
    keys, checked = {role: server.key(role) for role in ROLES}, 0
    for path, operations in server.get("/openapi.json").json()["paths"].items():
        for method in map(str.upper, operations):
            url, route = re.sub(r"{\w+}", "x", path), f"{method} {path}"
            server.cookies.clear()  # signing in is one of the routes
            anonymous = server.request(method, url, json={}, headers={"Authorization": ""})
            if path in ("/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"):
                assert anonymous.status_code == 200
                continue
            assert (anonymous.status_code, "Bearer" in anonymous.text) == (401, True)
            assert (anonymous.headers["content-type"] == "application/problem+json") == path.startswith(
                ("/v1", "/metrics")
            )
            is_open = re.search(ANY_KEY, route) and "/jobs/" not in route
            needed = "admin" if re.search(ADMIN_ONLY, route) else "predict" if is_open else "write"
            for role, key in keys.items():
                status = server.request(method, url, json={}, headers=key).status_code
                assert (status == 403) == (ROLES.index(role) < ROLES.index(needed)), (route, role, status)
            checked += 1
    assert checked > 20


@pytest.mark.parametrize("header", ["Bearer wrong", "Basic the-admin-key-of-the-tests", "Bearer"])
def test_a_wrong_key_is_refused(server, header):
    response = server.get("/v1/models", headers={"Authorization": header})
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


def test_a_key_is_stored_hashed_and_stops_at_once_when_revoked(server, trained):
    made = server.post("/v1/keys", json={"name": "ward", "role": "predict"}).json()

    def status():
        headers = {"Authorization": f"Bearer {made['key']}"}
        return server.post("/v1/models/clinic/predict", json={"records": [RECORD]}, headers=headers).status_code

    assert status() == 200
    assert made["id"] in server.get("/v1/keys").text
    assert made["key"] not in server.get("/v1/keys").text + server.log
    assert not any(made["key"].encode() in file.read_bytes() for file in server.data.glob("catalog*"))
    assert server.delete(f"/v1/keys/{made['id']}").status_code == 204
    assert status() == 401


def test_only_an_admin_promotes(server, table):
    writer, request = server.key("write"), {"dataset": table, "model": "x", "promote": True, **QUICK}
    assert "admin" in problem(server.post("/v1/jobs/train", json=request, headers=writer), 403)
    upload = server.post("/v1/models/x/versions", files={"file": b"x"}, data={"promote": "true"}, headers=writer)
    assert "admin" in problem(upload, 403)
