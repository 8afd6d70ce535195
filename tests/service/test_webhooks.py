import signal
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from standardwebhooks import Webhook

from tests.programs import until
from tests.samples import clinic
from tests.service.conftest import QUICK
from tests.service.server import Server, problem


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.calls.append((self.path, dict(self.headers), self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(self.server.status)
        self.send_header("location", "/elsewhere")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Receiver) as listening:
        listening.calls, listening.status = [], 307
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        yield listening
        listening.shutdown()


def test_a_delivery_is_signed_follows_no_redirect_and_survives_a_kill(tmp_path, receiver):
    with Server(tmp_path, cluster_workers="1") as server:
        hook = server.post("/v1/webhooks", json={"url": f"http://127.0.0.1:{receiver.server_port}/hook"}).json()
        job = server.run("train", dataset=server.dataset(clinic(60)), model="told", **QUICK)

        def deliveries():
            return server.get(f"/v1/webhooks/{hook['id']}/deliveries").json()["items"]

        until(lambda: deliveries()[0]["error"] == "It answered 307.")
        server.stop(signal.SIGKILL)
        receiver.status = 204
        server.start()
        until(lambda: [each["state"] for each in deliveries()] == ["delivered"])
        assert hook["secret"] not in server.get("/v1/webhooks").text + server.log
        assert server.delete(f"/v1/webhooks/{hook['id']}").status_code == 204
    assert len(receiver.calls) > 1
    assert len({(path, headers["webhook-id"]) for path, headers, _ in receiver.calls}) == 1
    event = Webhook(hook["secret"]).verify(receiver.calls[-1][2], receiver.calls[-1][1])
    assert (event["type"], event["data"]) == ("job.succeeded", {"id": job["id"], "kind": "train", "state": "succeeded"})


@pytest.mark.parametrize("url", ["file:///etc/hosts", "http://user:word@127.0.0.1/", "nowhere"])
def test_only_a_plain_http_url_is_registered(server, url):
    assert "`url`" in problem(server.post("/v1/webhooks", json={"url": url}), 422)
