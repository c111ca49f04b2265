"""The real sglang-router in front of two servers."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import time

import httpx
import openai
import pytest

START_SECONDS = 120
TOOL = dict(
    name="get_weather",
    parameters=dict(type="object", properties=dict(city=dict(type="string"))),
)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def healthy_workers(url):
    try:
        return sum(worker["is_healthy"] for worker in httpx.get(f"{url}/workers").json()["workers"])
    except httpx.TransportError:
        return 0


def requests_served(url):
    metrics = httpx.get(f"{url}/metrics").text
    return float(re.search(r"^sglang:num_requests_total\S* (\S+)", metrics, re.MULTILINE)[1])


@pytest.fixture(scope="module")
def workers(serve, tiny_glm):
    flags = ("--threads", 1, "--served-model-name", "tiny")
    with serve(tiny_glm, *flags) as first, serve(tiny_glm, *flags) as second:
        yield [first, second]


@pytest.fixture(scope="module")
def router(workers, tmp_path_factory):
    port, metrics_port = free_ports(2)
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "sglang_router.launch_router", "--policy", "round_robin"]
    command += ["--worker-urls", *workers, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--prometheus-host", "127.0.0.1", "--prometheus-port", str(metrics_port)]
    log = tmp_path_factory.mktemp("router") / "log"
    # Should it ever ask the hub for a tokenizer, it asks a server of ours.
    env = os.environ | dict(HF_ENDPOINT=workers[0])
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=env)
    try:
        deadline = time.monotonic() + START_SECONDS
        while healthy_workers(url) < len(workers):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield url
    finally:
        process.kill()
        process.wait()


def test_balances_tool_calls_over_both_servers(router, workers):
    client = openai.OpenAI(base_url=f"{router}/v1", api_key="none", max_retries=0)
    request = dict(
        model="tiny",
        messages=[dict(role="user", content="What is the weather in Oslo?")],
        tools=[dict(type="function", function=TOOL)],
        temperature=0,
    )
    before = [requests_served(worker) for worker in workers]
    for _ in range(2):
        with client.chat.completions.stream(**request) as stream:
            replies = [stream.get_final_completion()]
        replies += [client.chat.completions.create(**request) for _ in range(2)]
        for reply in replies:
            assert reply.choices[0].message.tool_calls[0].function.arguments == '{"city":"Oslo"}'
    assert [requests_served(worker) for worker in workers] == [count + 3 for count in before]


def test_passes_on_sglangs_own_routes(router, tiny_glm):
    body = dict(text="The sky is", sampling_params=dict(max_new_tokens=3, ignore_eos=True))
    assert httpx.post(f"{router}/generate", json=body).json()["meta_info"]["completion_tokens"] == 3
    assert httpx.get(f"{router}/health_generate").status_code == 200
    assert httpx.get(f"{router}/get_model_info").json()["model_path"] == str(tiny_glm)
    assert httpx.post(f"{router}/flush_cache").json()["workers_flushed"] == 2
    loads = httpx.get(f"{router}/get_loads").json()["workers"]
    assert [worker["load"] for worker in loads] == [0, 0]
