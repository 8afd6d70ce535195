"""The one load generator."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from benchmarks.race import Result

SCRIPT = Path(__file__).with_name("rotate.lua")


def serialize(request: httpx.Request) -> bytes:
    lines = [b"POST %s HTTP/1.1" % request.url.raw_path, *(b"%s: %s" % pair for pair in request.headers.raw)]
    return b"\r\n".join([*lines, b"", request.read()])


def load(requests: Sequence[httpx.Request], clients: int, seconds: int, refusals: bool = False) -> Result:
    """Each client keeps one request in flight. A failed request fails it all, unless `refusals` are expected."""
    options = ["--threads=1", f"--connections={clients}", f"--duration={seconds}s", "--timeout=30s"]
    with TemporaryDirectory() as folder:
        files = [Path(folder, str(index)) for index in range(len(requests))]
        for file, request in zip(files, requests, strict=True):
            file.write_bytes(serialize(request))
        command = ["wrk", *options, f"--script={SCRIPT}", str(requests[0].url), "--", *map(str, files)]
        output = subprocess.check_output(command, text=True)
    outcome = json.loads(output.splitlines()[-1])
    if outcome["errors"] or (outcome["refusals"] and not refusals):
        raise RuntimeError(f"Requests failed:\n{output}")
    return Result(
        outcome["answers"] / outcome["duration_us"] * 1e6, outcome["median_us"] / 1e3, outcome["p99_us"] / 1e3
    )
