"""Each peer: its pinned packages, how it starts, how it is asked, and the settings worth a trial."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from benchmarks.paths import SVM
from benchmarks.peers.settings import CORES, HOST, Settings
from benchmarks.server import free_port


def json_rows(rows: list[list[float]]) -> dict[str, Any]:
    return {"json": {"inputs": rows}}


def tensor_rows(rows: list[list[float]]) -> dict[str, Any]:
    data = [value for row in rows for value in row]
    tensor = {"name": "rows", "shape": [len(rows), len(rows[0])], "datatype": "FP64", "data": data}
    return {"json": {"inputs": [tensor], "outputs": [{"name": "predict_proba"}]}}


def png_body(png: bytes) -> dict[str, Any]:
    return {"content": png, "headers": {"Content-Type": "image/png"}}


def png_form(png: bytes) -> dict[str, Any]:
    return {"files": {"inputs": ("image.png", png, "image/png")}}


def mlserver_environment(settings: Settings, port: int) -> dict[str, str]:
    return {
        "MLSERVER_HOST": HOST,
        "MLSERVER_HTTP_PORT": str(port),
        "MLSERVER_GRPC_PORT": str(free_port()),
        "MLSERVER_METRICS_ENDPOINT": "",
        "MLSERVER_DEBUG": "false",
        "MLSERVER_GZIP_ENABLED": "false",
        "MLSERVER_PARALLEL_WORKERS": str(settings.workers),
        "MLSERVER_MODEL_NAME": "svm",
        "MLSERVER_MODEL_IMPLEMENTATION": "mlserver_sklearn.SKLearnModel",
        "MLSERVER_MODEL_URI": str(SVM),
        "MLSERVER_MODEL_MAX_BATCH_SIZE": str(settings.batch),
        "MLSERVER_MODEL_MAX_BATCH_TIME": str(settings.wait_ms / 1000),
    }


def bentoml_environment(settings: Settings, port: int) -> dict[str, str]:
    return {
        "BENTOML_HOST": HOST,
        "BENTOML_PORT": str(port),
        "BENTOML_HOME": "home",
        "BENTOML_DO_NOT_TRACK": "true",
    }


@dataclass(frozen=True)
class Peer:
    name: str
    requirements: tuple[str, ...]
    """The first one is the peer itself."""
    command: tuple[str, ...]
    """Its first word is a program in the peer's environment."""
    ready_path: str
    encoders: Mapping[str, Callable[[Any], dict[str, Any]]]
    """For each model, what turns an input into the arguments of an `httpx.Request`."""
    candidates: Mapping[str, list[Settings]]
    """For each workload, the settings that can win it."""
    predict_path: str = "/predict"
    probabilities: Callable[[Any], list[float]] = itemgetter(0)
    environment: Callable[[Settings, int], dict[str, str]] = lambda settings, port: {}


PEERS = (
    Peer(
        name="FastAPI",
        requirements=("fastapi==0.170.9", "uvicorn==0.58.0", "uvloop==0.24.0", "httptools==0.9.0"),
        command=("python", "-m", "benchmarks.peers.fastapi_server"),
        ready_path="/openapi.json",
        encoders={"svm": json_rows, "resnet": png_body},
        candidates={
            "rows": [Settings(workers=CORES), Settings()],
            "lone rows": [Settings()],
            "many rows": [Settings()],
            "images": [Settings(threads=CORES), Settings(threads=1)],
        },
    ),
    Peer(
        name="LitServe",
        requirements=("litserve==0.2.19",),
        command=("python", "-m", "benchmarks.peers.litserve_server"),
        ready_path="/health",
        encoders={"svm": json_rows, "resnet": png_form, "engine": png_form},
        candidates={
            "rows": [Settings(batch=16), Settings(batch=16, fast_queue=True)],
            "lone rows": [Settings(fast_queue=True)],
            "many rows": [Settings(fast_queue=True)],
            "images": [
                Settings(workers=CORES, fast_queue=True),
                Settings(batch=8, wait_ms=5, fast_queue=True),
                Settings(batch=16, wait_ms=5, fast_queue=True),
            ],
            "engine": [Settings(workers=CORES, fast_queue=True), Settings(batch=8, wait_ms=2, fast_queue=True)],
        },
    ),
    Peer(
        name="BentoML",
        requirements=("bentoml==1.4.40",),
        command=("bentoml", "serve", "benchmarks.peers.bentoml_server:Classifier"),
        environment=bentoml_environment,
        ready_path="/readyz",
        encoders={"svm": json_rows, "resnet": png_form, "engine": png_form},
        candidates={
            "rows": [Settings(workers=CORES, batch=16), Settings(batch=16)],
            "lone rows": [Settings()],
            "many rows": [Settings()],
            "images": [
                Settings(threads=1, batch=8),
                Settings(workers=CORES, threads=1),
                Settings(workers=CORES, threads=1, batch=4),
            ],
            "engine": [Settings(threads=2 * CORES), Settings(workers=CORES, threads=2), Settings(threads=2, batch=8)],
        },
    ),
    Peer(
        name="MLServer",
        requirements=(
            "mlserver==1.7.1",
            "mlserver-sklearn==1.7.1",
            "uvloop==0.21.0",  # MLServer's worker processes do not start on the current one.
            # These two must be of one release, which pip does not find unaided.
            "opentelemetry-instrumentation-fastapi==0.66b2",
            "opentelemetry-instrumentation-grpc==0.66b2",
        ),
        command=("mlserver", "start", "."),
        environment=mlserver_environment,
        ready_path="/v2/models/svm/ready",
        predict_path="/v2/models/svm/infer",
        encoders={"svm": tensor_rows},
        probabilities=lambda answer: answer["outputs"][0]["data"][:2],
        candidates={
            "rows": [
                Settings(workers=0, batch=16, wait_ms=2),
                Settings(workers=0, batch=16, wait_ms=1),
                Settings(workers=1, batch=16, wait_ms=1),
            ],
            "lone rows": [Settings(workers=0)],
            "many rows": [Settings(workers=0)],
        },
    ),
)
