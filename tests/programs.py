"""Real PostgreSQL, a real S3 server, and any other long-running program that a test starts."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import s3fs

from tests.conftest import unavailable

TOOLS = [str(Path(__file__).parents[1] / ".tools" / "bin"), *glob.glob("/usr/lib/postgresql/*/bin")]  # noqa: PTH207


def program(name):
    return shutil.which(name, path=os.pathsep.join([*TOOLS, os.environ["PATH"]])) or unavailable(
        f"{name} is not there."
    )


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def settings_as_environment(settings):
    """With no setting of the person who runs the tests. `SHOUTED` names are other variables."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("MICROTOME_", "AWS_"))}
    return inherited | {
        name if name.isupper() else f"MICROTOME_{name.upper()}": str(value) for name, value in settings.items()
    }


class Running:
    def __init__(self, command, log, settings=None, stop_by=signal.SIGTERM, **options):
        self.command, self.file, self.stop_by = command, log, stop_by
        self.options = options | {"env": settings_as_environment(settings or {})}
        self.start()

    def start(self):
        with self.file.open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.options)

    def stop(self, how=None):
        self.process.send_signal(how or self.stop_by)
        return self.process.wait(30)

    @property
    def log(self):
        return self.file.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()


class Postgres(Running):
    def __init__(self, folder, host, sockets):
        self.port = 5432 if sockets else free_port()
        self.url = f"postgresql://microtome@{f'{host}:{self.port}' if host else ''}/{{}}" + f"?host={sockets}" * bool(
            sockets
        )
        user = {"user": "postgres", "cwd": folder} if os.geteuid() == 0 else {}  # it refuses to run as root
        for own in filter(None, [folder, sockets] * bool(user)):
            shutil.chown(own, "postgres")
        subprocess.run(
            [program("initdb"), "-N", "-A", "trust", "-E", "UTF8", "-U", "microtome", "-D", folder / "data"],
            check=True,
            capture_output=True,
            **user,
        )
        with (folder / "data" / "pg_hba.conf").open("a") as rules:
            print("host all all samenet trust", file=rules)
        command = [
            program("postgres"),
            "-D",
            folder / "data",
            "-h",
            host,
            "-p",
            str(self.port),
            "-k",
            sockets or folder,
        ]
        super().__init__(command, folder / "log", stop_by=signal.SIGQUIT, **user)

    def start(self):
        def answers():
            with suppress(psycopg.OperationalError), psycopg.connect(self.url.format("postgres")):
                return True

        super().start()
        until(answers)

    def new_database(self, name=None):
        with psycopg.connect(self.url.format("postgres"), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {(name := name or f'test_{uuid.uuid4().hex}')}")
        return self.url.format(name)


@contextmanager
def postgres(host="127.0.0.1", sockets=None):
    with tempfile.TemporaryDirectory() as folder, Postgres(Path(folder), host, sockets) as running:
        yield running


@contextmanager
def seaweed(folder, host="127.0.0.1"):
    """Gives the variables that lead to it. It has the bucket `clinic`."""
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    flags = ports | {"ip": host, "ip.bind": host, "dir": folder, "master.telemetry": "false", "s3.port.iceberg": 0}
    flags |= {
        "volume.max": 50,
        "master.volumeSizeLimitMB": 256,
        "master.electionTimeout": "1s",
        "master.raftHashicorp": "true",
    }
    flags |= {f"{part}.localSocket": folder / part for part in ("filer", "s3")}
    variables = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_EC2_METADATA_DISABLED": "true"}
    variables |= {"AWS_ENDPOINT_URL": f"http://{host}:{ports['s3.port']}", "NO_PROXY": host}
    command = [program("weed"), "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
    with Running(command, folder / "log", variables, signal.SIGKILL, cwd=folder):
        until(lambda: is_listening(host, ports["s3.port"]))
        client = s3fs.S3FileSystem(key="tests", secret="secret", endpoint_url=variables["AWS_ENDPOINT_URL"])
        client.mkdir("clinic")
        yield variables


def is_listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0
