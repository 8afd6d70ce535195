"""`microtome demo`: a first model, made through the public API as any client would."""

import csv
import io
import json
import shlex
from typing import Any

import httpx

MODEL = "breast-cancer"


def sample_table() -> tuple[bytes, dict[str, float]]:
    """The Wisconsin diagnostic table (Wolberg, Street and Mangasarian) as CSV, less one record held back."""
    from sklearn.datasets import load_breast_cancer

    data, text = load_breast_cancer(), io.StringIO()
    names, rows = data.feature_names.tolist(), data.data.tolist()
    labelled = [[*row, data.target_names[label]] for row, label in zip(rows, data.target, strict=True)]
    csv.writer(text).writerows([[*names, "diagnosis"], *labelled[1:]])
    return text.getvalue().encode(), dict(zip(names, rows[0], strict=True))


def show_demo(url: str, key: str) -> None:
    table, record = sample_table()
    authorization, body = f"Bearer {key}", {"records": [record]}
    with httpx.Client(base_url=url, headers={"Authorization": authorization}, timeout=600, trust_env=False) as client:
        if client.get(f"/v1/models/{MODEL}").status_code == 404:
            print("\nTraining on scikit-learn's breast-cancer table...", flush=True)
            dataset = _json(client.post("/v1/datasets", files={"file": ("breast-cancer.csv", table)}))
            job = _json(
                client.post("/v1/jobs/train", json={"dataset": dataset["id"], "label": "diagnosis", "model": MODEL})
            )
            if error := _json(client.get(f"/v1/jobs/{job['id']}", params={"wait": 500}))["error"]:
                raise RuntimeError(error["detail"])
        metrics = _json(client.get(f"/v1/models/{MODEL}"))["metrics"]
        answer = _json(client.post(f"/v1/models/{MODEL}/predict", json=body))
    headers = f"-H {shlex.quote(f'Authorization: {authorization}')} -H 'Content-Type: application/json'"
    print(
        f"\nOn patients it had not seen: accuracy {metrics['accuracy']:.3f}, ROC-AUC {metrics['roc_auc']:.3f}.",
        f"Its answer for a patient who was held back:\n{json.dumps(answer, indent=2)}",
        f"To repeat it:\ncurl {url}/v1/models/{MODEL}/predict {headers} -d {shlex.quote(json.dumps(body))}",
        "Still serving. Ctrl-C stops it.",
        sep="\n\n",
        flush=True,
    )


def _json(response: httpx.Response) -> Any:
    return response.raise_for_status().json()
