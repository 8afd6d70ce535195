"""Each part on a machine of its own."""

import io
import json
import re
import shlex
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import h5py
import httpx
import numpy as np
import pytest
import s3fs

from tests.programs import Running, is_listening, postgres, program, seaweed, settings_as_environment, until
from tests.samples import RECORD, clinic, cube, envi, mosaic, slide, tile, tiles, to_csv, zipped
from tests.service.conftest import PATIENT, QUICK
from tests.service.drills.deployment import Deployment
from tests.service.drills.hosts import Network
from tests.service.server import COMMAND

PROJECT = Path(__file__).parents[3]


def reduced(server, job):
    with h5py.File(io.BytesIO(server.get(f"/v1/jobs/{job['id']}/artifacts/reduced.h5").content)) as file:
        return file["reduced"][:]


def test_every_job_kind_on_postgresql_and_s3_gives_what_one_machine_does(server, table, tissue, tmp_path):
    (tmp_path / "s3").mkdir()
    with (
        Network() as network,
        postgres(network.address) as database,
        seaweed(tmp_path / "s3", network.address) as variables,
    ):
        # These machines have no way out, so they are given the prepared backbone.
        client = s3fs.S3FileSystem(key="tests", secret="secret", endpoint_url=variables["AWS_ENDPOINT_URL"])
        client.put(f"{server.data}/store/backbones/", "clinic/store/backbones/", recursive=True)
        settings = variables | {"database_url": database.new_database(), "store_url": "s3://clinic/store"}
        with Deployment(tmp_path, settings, new_host=network.new_host) as deployment:
            far = deployment.gateway
            far_table = far.dataset(clinic())
            for kind, request, field in [
                ("train", {"model": "spread", "label": "Outcome"}, "metrics"),
                ("evaluate", {"model": "spread"}, "overlap"),
                ("predict", {"model": "spread"}, "rows"),
                ("clean", {"label": "Outcome"}, "found"),
                ("select", {"label": "Outcome"}, "ranking"),
                ("reduce", {"label": "Outcome", "components": 2}, "explained_variance_ratio"),
            ]:
                here, there = server.run(kind, dataset=table, **request), far.run(kind, dataset=far_table, **request)
                assert there["result"][field] == here["result"][field], kind
            assert np.array_equal(reduced(far, there), reduced(server, here))
            assert far.answer("spread", RECORD) == server.answer("spread", RECORD)

            header, data = envi(cube("tumour", 0))
            cubes = zipped({"a.hdr": header, "a.raw": data})
            both = [reduced(each, each.run("reduce", dataset=each.dataset(cubes, "c.zip"))) for each in (far, server)]
            assert np.array_equal(*both)
            images = far.dataset(zipped(tiles()), "tiles.zip", microns_per_pixel="0.5")
            assert (
                far.run("train", dataset=images, model="tissue", **PATIENT)["result"]["metrics"]
                == tissue["result"]["metrics"]
            )
            assert far.answer("tissue", tile("tumour", 5))["label"] == "tumour"
            whole = far.dataset(slide(mosaic(8, 8, {(2, 2), (2, 3)}), 0.5), "slide.tiff")
            assert far.run("predict", dataset=whole, model="tissue")["result"]["errors"] == 0
            assert far.delete(f"/v1/datasets/{whole}").status_code == 204
            assert client.du(f"clinic/store/jobs/{whole}") == client.du("clinic/store/uploads") == 0
            assert not list(tmp_path.glob("*/**/store"))


@pytest.fixture(scope="module")
def compose():
    command = [program("docker-compose"), "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=PROJECT, env=settings_as_environment({})))["services"]


def instructions(name):
    last_stage = (PROJECT / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    return re.findall(rf"^{name} (.*)", last_stage, re.MULTILINE)


def test_only_the_gateways_port_is_published_and_nothing_runs_as_root(compose):
    assert {
        name: [port["host_ip"] for port in service["ports"]] for name, service in compose.items() if "ports" in service
    } == {"gateway": ["127.0.0.1"]}
    assert compose["database"]["network_mode"] == "none"
    assert instructions("USER") == ["10001"]


def contained(host, service, volumes, hosts_file):
    """What runs a command as the service's container would: with its volumes, and its names for the others."""
    steps = ["mount -t tmpfs tmpfs /srv", f"mount --bind {hosts_file} /etc/hosts"]
    for volume in service["volumes"]:
        (source := volumes / volume["source"]).mkdir(exist_ok=True)
        steps += [
            f"mkdir {volume['target']}",
            f"mount --bind {'-r' * volume.get('read_only', False)} {source} {volume['target']}",
        ]
    return [*host.prefix, "unshare", "--mount", "sh", "-ec", "; ".join([*steps, 'exec "$@"']), "sh"]


def test_the_compose_files_own_commands_and_environment_serve_a_model(compose, tmp_path):
    image = dict(pair.split("=", 1) for line in instructions("ENV") for pair in shlex.split(line))
    image["PATH"] = f"{COMMAND.parent}:/usr/sbin:/usr/bin:/sbin:/bin"
    with ExitStack() as stack:
        volumes, network = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(Network())
        volumes.chmod(0o711)
        (volumes / "database-socket").mkdir()
        database = stack.enter_context(postgres("", volumes / "database-socket"))
        database.new_database(compose["database"]["environment"]["POSTGRES_USER"])  # as its image does
        hosts = {
            name: network.new_host() for name in ("worker", "gateway", "scheduler")
        }  # the scheduler last, on purpose
        (names := tmp_path / "hosts").write_text("".join(f"{host.address} {name}\n" for name, host in hosts.items()))
        running, checks = {}, []
        for name, host in hosts.items():
            prefix, variables = contained(host, compose[name], volumes, names), image | compose[name]["environment"]
            command = [*prefix, *json.loads(instructions("ENTRYPOINT")[0]), *compose[name]["command"]]
            running[name] = stack.enter_context(Running(command, tmp_path / name, variables, cwd="/"))
            own = compose[name].get("healthcheck") or {
                "test": ["CMD", *json.loads(instructions("HEALTHCHECK")[0].partition("CMD ")[2])]
            }
            checks += [([*prefix, *own["test"][1:]], variables)] if "test" in own else []
        [port] = compose["gateway"]["ports"]
        key = until(lambda: re.search(r"admin\.key: (\S+)", running["gateway"].log))[1]
        until(lambda: is_listening(hosts["gateway"].address, port["target"]))
        url, headers = f"http://{hosts['gateway'].address}:{port['target']}", {"Authorization": f"Bearer {key}"}
        with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as client:
            dataset = client.post("/v1/datasets", files={"file": ("t.csv", to_csv(clinic()))}).json()["id"]
            job = client.post("/v1/jobs/train", json={"dataset": dataset, "model": "m", **QUICK}).json()["id"]
            assert client.get(f"/v1/jobs/{job}?wait=100").json()["state"] == "succeeded"
            assert (
                client.post("/v1/models/m/predict", json={"records": [RECORD]}).json()["predictions"][0]["label"]
                == "Yes"
            )
        assert [
            subprocess.run(check, env=settings_as_environment(variables)).returncode for check, variables in checks
        ] == [0, 0]
