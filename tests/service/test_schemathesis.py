import subprocess

from tests.samples import clinic
from tests.service.conftest import QUICK
from tests.service.records import MAPPING
from tests.service.server import COMMAND, KEY, Server

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
KNOWN = """
[dictionaries.models]
values = ["known", "known@1"]
[dictionaries.ids]
values = ["{table}", "{job}"]
[parameters]
"path.ref" = {{ dictionary = "models", probability = 0.6 }}
"path.name" = {{ dictionary = "models", probability = 0.6 }}
"path.id" = {{ dictionary = "ids", probability = 0.6 }}
"""


def test_no_request_that_the_document_suggests_gets_a_500_or_an_answer_outside_it(tmp_path, database, request):
    def fuzz(*filters):
        size = (
            ["-n", "60", "--phases", "examples,coverage,fuzzing"]
            if request.config.getoption("full")
            else ["-n", "6", "--phases", "fuzzing"]
        )
        command = [
            COMMAND.with_name("schemathesis"),
            "run",
            f"{server.base_url}/openapi.json",
            "--checks",
            CHECKS,
            *size,
        ]
        options = [
            "-H",
            f"Authorization: Bearer {KEY}",
            "--seed",
            "0",
            "--suppress-health-check",
            "all",
            "--max-redirects",
            "0",
        ]
        done = subprocess.run([*command, *options, *filters], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-12_000:] + done.stderr

    with Server(tmp_path, database_url=database.new_database()) as server:
        job = server.run("train", dataset=(table := server.dataset(clinic())), model="known", **QUICK)
        server.put("/v1/models/known/mapping", json=MAPPING).raise_for_status()
        (tmp_path / "schemathesis.toml").write_text(KNOWN.format(table=table, job=job["id"]))
        fuzz("--exclude-path-regex", "webhooks", "--exclude-method", "DELETE")
        fuzz("--include-method", "DELETE")
        # Last, when no job is left to end, so that nothing is ever sent to a made-up address.
        assert server.get("/v1/cluster").json()["jobs"] == {"queued": 0, "running": 0}
        fuzz("--include-path-regex", "webhooks")
