"""`eval` against a server that wants a key."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from conftest import PROGRAM

KEY = "sk-only-for-this-test"


class KeyedApi(BaseHTTPRequestHandler):
    """It has no list of models: a GET gets 501."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        known = self.headers["Authorization"] == f"Bearer {KEY}"
        self.send_response(200 if known else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"text": "#### 4"}]}).encode())


@pytest.fixture
def url():
    with HTTPServer(("127.0.0.1", 0), KeyedApi) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@pytest.mark.parametrize(
    ("flags", "variable", "status"),
    [([f"--api-key={KEY}"], "wrong", 0), ([], KEY, 0), ([], "wrong", 1)],
)
def test_the_key_is_sent_and_never_shown(url, tmp_path, flags, variable, status):
    data, result = tmp_path / "test.jsonl", tmp_path / "result.json"
    data.write_text('{"question": "Two and two?", "answer": "#### 4"}')
    command = [PROGRAM, "eval", "gsm8k", "--base-url", url, "--model", "m", "--shots", "0"]
    command += ["--data", data, "--output-file", result, *flags]
    run = subprocess.run(command, env={"OPENAI_API_KEY": variable}, capture_output=True, text=True)

    assert run.returncode == status
    if status == 0:
        assert "1.000" in run.stdout
        assert KEY not in run.stdout + run.stderr + result.read_text()
    else:
        assert "--api-key" in run.stderr
