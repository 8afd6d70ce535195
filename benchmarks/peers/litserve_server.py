"""LitServe: HTTP front ends that feed inference workers through a queue."""

from typing import Any

import litserve

from benchmarks.peers.settings import HOST, Assignment

ASSIGNMENT = Assignment.read()
SETTINGS = ASSIGNMENT.settings


class Classifier(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self.model = ASSIGNMENT.load()

    # LitServe parses the body by this parameter's annotation; without one it accepts JSON and forms.
    def decode_request(self, request) -> Any:  # type: ignore[no-untyped-def]
        return request["inputs"] if ASSIGNMENT.model == "svm" else [request["inputs"].file.read()]

    def predict(self, inputs: Any) -> Any:
        """Only requests of one item are batched."""
        if SETTINGS.batch == 1:
            return self.model.predict(inputs)
        return [[answer] for answer in self.model.predict([item for [item] in inputs])]

    def encode_response(self, output: list[list[float]]) -> list[list[float]]:
        return output


if __name__ == "__main__":
    api = Classifier(max_batch_size=SETTINGS.batch, batch_timeout=SETTINGS.wait_ms / 1000)
    server = litserve.LitServer(
        api, accelerator="cpu", workers_per_device=SETTINGS.workers, fast_queue=SETTINGS.fast_queue
    )
    server.run(
        host=HOST,
        port=ASSIGNMENT.port,
        num_api_servers=1,
        generate_client_file=False,
        log_level="warning",
        access_log=False,
    )
