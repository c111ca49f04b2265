"""The server's page, in headless Chromium, against the real program."""

import json
import re
import shutil
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).resolve().parents[3]
MODEL = ROOT / "models/tiny-glm"
PROBLEM = (
    "Mia has 23 apples. She buys 14 more. Then she sells 9 of them. "
    "How many apples does she have now?"
)
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><b>&amp;</b>"
CHAT_ROUTE = "**/v1/chat/completions"

# On a server of `serve_slowly`, such an answer outlasts the test, and leaves room for no other.
ENDLESS = {"ignore_eos": True}

expect.set_options(timeout=60_000)


class Visitor:
    """A tab with the page, and all that the browser requested and complained of."""

    def __init__(self, tab):
        self.tab = tab
        self.url = None
        self.requests = []
        self.complaints = []
        self.expected_complaints = []

        self.message = tab.get_by_role("textbox", name="Message")
        self.answers = tab.get_by_role("article")
        self.answer = self.answers.last
        self.status = tab.get_by_role("status")
        self.error = tab.locator("#error")

        tab.on("request", lambda request: self.requests.append(request))
        tab.on("console", lambda line: self.complaints.append(line.text))
        tab.on("pageerror", lambda error: self.complaints.append(str(error)))

    def open(self, url, status="Ready"):
        self.url = url
        response = self.tab.goto(url)
        expect(self.status).to_have_text(status)
        return response

    def set(self, label, value):
        self.tab.get_by_label(label, exact=True).fill(value)

    def press(self, button):
        self.tab.get_by_role("button", name=button).last.click()

    def send(self, text):
        self.message.fill(text)
        self.message.press("Enter")

    def ask(self, text):
        count = self.answers.count()
        self.send(text)
        expect(self.answers.nth(count)).to_contain_text("tokens/s")

    def add_to_chats(self, fields):
        """Fields of the API for which the page has no control."""
        self.tab.route(
            CHAT_ROUTE,
            lambda route: route.continue_(post_data=route.request.post_data_json | fields),
        )

    def chats(self):
        return [each.post_data_json for each in self.requests if each.url.endswith("completions")]

    def plot(self, title):
        return self.tab.get_by_role("figure", name=title)


@pytest.fixture(scope="module")
def browser():
    flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def visitor(browser):
    """Every test also checks that the page calls no other address and logs no error."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        visitor = Visitor(context.new_page())
        yield visitor

    assert {urlsplit(each.url).netloc for each in visitor.requests} == {
        urlsplit(visitor.url).netloc
    }
    expected = visitor.expected_complaints
    assert [line for line in visitor.complaints if not any(e in line for e in expected)] == []


@pytest.fixture(scope="module")
def url(serve):
    with serve(MODEL, "--threads", 1, "--speculative-num-steps", 3) as address:
        yield address


@pytest.fixture
def serve_slowly(serve, tmp_path):
    model = shutil.copytree(MODEL, tmp_path / "long")
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 65536}))
    flags = ("--device", "reference", "--max-running-requests", 1, "--max-queued-requests", 0)
    return lambda *more: serve(model, *flags, *more)


def post_chat(url, **fields):
    body = json.dumps({"messages": [{"role": "user", "content": PROBLEM}], **fields}).encode()
    request = urllib.request.Request(
        f"{url}/v1/chat/completions", body, {"Content-Type": "application/json"}
    )
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)


def test_a_chat_shows_reasoning_and_the_servers_counts(visitor, url):
    post_chat(url, temperature=0).read()
    reply = json.load(post_chat(url, temperature=0))
    message, usage = reply["choices"][0]["message"], reply["usage"]
    cached = usage["prompt_tokens_details"]["cached_tokens"]
    assert cached > 0

    visitor.open(url)
    visitor.set("Temperature", "0")
    visitor.ask(PROBLEM)
    expect(visitor.answer.locator(".content")).to_have_text(re.compile("#### 28$"))
    expect(visitor.answer.locator(".speed")).to_have_text(
        re.compile(
            r"[\d.]+ m?s to first token[1-9][\d,.]* tokens/s"
            f"{usage['completion_tokens']} generated{cached} of {usage['prompt_tokens']} cached"
        )
    )

    reasoning = visitor.answer.get_by_text(message["reasoning_content"])
    expect(reasoning).to_be_visible()
    visitor.answer.locator("summary").press("Enter")
    expect(reasoning).to_be_hidden()


def test_settings_and_history_reach_the_server_and_outlive_a_reload(visitor, url):
    visitor.open(url)
    visitor.set("System prompt", "Be brief.")
    visitor.set("Temperature", "0.25")
    visitor.set("Max tokens", "3")
    visitor.ask(PROBLEM)
    expect(visitor.answer).to_contain_text("Cut at the length limit")

    visitor.message.fill("Hello")
    visitor.tab.reload()
    visitor.message.press("Enter")
    expect(visitor.answers.nth(1)).to_contain_text("3 generated")
    visitor.press("New chat")
    visitor.ask("Hello")

    _, second, third = visitor.chats()
    assert (second["temperature"], second["max_tokens"]) == (0.25, 3)
    assert [each["role"] for each in second["messages"]] == ["system", "user", "assistant", "user"]
    assert [each["content"] for each in third["messages"]] == ["Be brief.", "Hello"]


def test_a_tool_round_trip(visitor, url):
    visitor.open(url)
    visitor.set("Temperature", "0")
    visitor.press("What is the weather in Paris?")
    result = visitor.tab.get_by_label("Result of get_weather")
    expect(result).to_be_focused()
    assert json.loads(visitor.answer.locator(".arguments").inner_text()) == {"city": "Paris"}

    result.fill("foggy, 17 degrees")
    result.press("Enter")
    expect(visitor.answer).to_contain_text("It is foggy and 17 degrees in Paris.")
    expect(result).not_to_be_editable()
    _, call, answer = visitor.chats()[-1]["messages"]
    assert answer["tool_call_id"] == call["tool_calls"][0]["id"]


def test_markup_stays_text(visitor, url):
    visitor.open(url)
    visitor.add_to_chats({"regex": re.sub("[()]", r"[\g<0>]", MARKUP), "enable_thinking": False})
    visitor.ask(MARKUP)
    expect(visitor.answer.locator(".content")).to_have_text(MARKUP)

    # No request can make the model write it in the other places.
    call = {"index": 0, "id": "1", "function": {"name": MARKUP, "arguments": MARKUP}}
    chunks = [
        {"choices": [{"delta": {"reasoning_content": MARKUP, "tool_calls": [call]}}]},
        {"error": {"message": MARKUP}},
    ]
    stream = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    visitor.tab.route(CHAT_ROUTE, lambda route: route.fulfill(body=stream))
    visitor.send("Hello")
    expect(visitor.error).to_have_text(MARKUP)
    for place in (".reasoning .text", ".name", ".arguments"):
        expect(visitor.answer.locator(place)).to_have_text(MARKUP)
    expect(visitor.tab.locator("main img, main script")).to_have_count(0)


def test_the_browser_enforces_the_policy(visitor, url):
    headers = visitor.open(url).headers
    assert headers["x-content-type-options"] == "nosniff"
    for rule in ("default-src 'none'", "connect-src 'self'", "frame-ancestors 'none'"):
        assert rule in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]

    visitor.expected_complaints = ["TrustedHTML"]
    with pytest.raises(Exception, match="TrustedHTML"):
        visitor.tab.evaluate("document.body.innerHTML = '<p>'")


def test_enter_sends_unless_shifted_or_composing(visitor, url):
    visitor.open(url)
    expect(visitor.message).to_be_focused()
    visitor.tab.keyboard.type("a")
    visitor.tab.keyboard.press("Shift+Enter")

    input_method = visitor.tab.context.new_cdp_session(visitor.tab)
    input_method.send("Input.imeSetComposition", dict(text="に", selectionStart=1, selectionEnd=1))
    input_method.send("Input.dispatchKeyEvent", dict(type="rawKeyDown", key="Enter"))
    input_method.send("Input.insertText", dict(text="日"))
    expect(visitor.message).to_have_value("a\n日")

    visitor.tab.keyboard.press("Enter")
    expect(visitor.answer).to_contain_text("tokens/s")
    assert [chat["messages"][0]["content"] for chat in visitor.chats()] == ["a\n日"]


def test_on_a_phone_a_wrong_setting_is_shown_and_the_message_kept(visitor, url):
    visitor.expected_complaints = ["400"]
    visitor.tab.set_viewport_size({"width": 340, "height": 640})
    visitor.open(url)
    visitor.press("Settings")
    visitor.set("Tools", "[{")
    visitor.press(re.compile("^Chat"))
    visitor.send("Hello" * 50)
    expect(visitor.tab.get_by_text("This is not JSON")).to_be_visible()

    visitor.set("Tools", "")
    visitor.set("Max tokens", "100000")
    visitor.press(re.compile("^Chat"))
    visitor.press("Send")
    expect(visitor.error).to_contain_text("4096")
    expect(visitor.message).to_have_value("Hello" * 50)
    expect(visitor.answers).to_have_count(0)
    assert visitor.tab.evaluate("document.documentElement.scrollWidth") == 340


def test_the_plots_move(visitor, url):
    post_chat(url).read()
    visitor.open(url)
    expect(visitor.plot("Throughput")).to_contain_text("Generated 0")
    expect(visitor.plot("Cache hits").locator(".line")).to_have_count(0)

    usage = json.load(post_chat(url, temperature=0))["usage"]
    share = 100 * usage["prompt_tokens_details"]["cached_tokens"] / usage["prompt_tokens"]
    expect(visitor.plot("Cache hits")).to_contain_text(f"Last 10 s {round(share, 1):g}")
    expect(visitor.plot("Accept length")).to_contain_text(re.compile(r"Last 10 s [234]"))

    line = visitor.plot("Throughput").locator(".line").get_attribute("d")
    assert len(set(re.findall(r",([\d.]+)", line))) > 1, "it has left the axis"
    expect(visitor.plot("Throughput").locator(".line")).not_to_have_attribute("d", line)


def test_the_plots_add_up_ranks_and_say_that_speculation_is_off(visitor, serve_slowly):
    with serve_slowly("--dp", 2, "--speculative-algorithm", "none") as url:
        visitor.open(url)
        expect(visitor.tab.get_by_text("2 data-parallel ranks")).to_be_visible()
        expect(visitor.tab.get_by_text("Speculation is off")).to_be_visible()
        with (
            post_chat(url, stream=True, data_parallel_rank=0, **ENDLESS),
            post_chat(url, stream=True, data_parallel_rank=1, **ENDLESS),
        ):
            expect(visitor.plot("Queue")).to_contain_text("Running 2")
        visitor.tab.close()


def test_an_answer_streams_until_it_is_stopped(visitor, serve_slowly):
    with serve_slowly() as url:
        visitor.open(url)
        visitor.add_to_chats(ENDLESS)
        visitor.send(PROBLEM)
        expect(visitor.answer).to_contain_text("23")
        expect(visitor.plot("Queue")).to_contain_text("Running 1")

        visitor.press("Stop")
        expect(visitor.answer).to_contain_text(re.compile("23.*Stopped", re.DOTALL))
        expect(visitor.message).to_be_focused()
        expect(visitor.plot("Queue")).to_contain_text("Running 0")
        metrics = visitor.tab.evaluate("fetch('metrics').then((reply) => reply.text())")
        assert re.search(r"num_aborted_requests_total\S* 1\n", metrics)
        visitor.tab.close()


def test_a_busy_or_lost_server_loses_nothing(visitor, serve, serve_slowly):
    visitor.expected_complaints = ["429", "503", "net::ERR_"]
    with serve_slowly("--shutdown-timeout", 0.01) as url:
        visitor.open(url)
        with post_chat(url, stream=True, **ENDLESS):
            visitor.send(PROBLEM)
            expect(visitor.error).to_contain_text(re.compile(r"busy. Send again in \d+ s"))
            expect(visitor.message).to_have_value(PROBLEM)
            expect(visitor.plot("Queue")).to_contain_text("Running 1")
        expect(visitor.plot("Queue")).to_contain_text("Running 0")

        visitor.add_to_chats(ENDLESS)
        visitor.message.press("Enter")
        expect(visitor.answer).to_contain_text("23")

    expect(visitor.answer).to_contain_text(re.compile("23.*Broken off", re.DOTALL))
    expect(visitor.status).to_have_text("Offline")
    visitor.tab.unroute(CHAT_ROUTE)
    visitor.send("Hello")
    expect(visitor.error).to_have_text("The server does not answer.")
    expect(visitor.message).to_have_value("Hello")

    with serve(MODEL, "--threads", 1, port=urlsplit(url).port):
        expect(visitor.status).to_have_text("Ready")
        visitor.set("Temperature", "0")
        visitor.press("Answer again")
        expect(visitor.answer).to_contain_text("#### 28")
        expect(visitor.answers).to_have_count(1)


def test_it_asks_for_the_key(visitor, serve):
    visitor.expected_complaints = ["401"]
    with serve(MODEL, "--threads", 1, "--api-key", "sesame") as url:
        visitor.open(url, status="Needs a key")
        key = visitor.tab.get_by_label("API key")
        expect(key).to_be_focused()
        key.fill("鍵")
        key.press("Enter")
        expect(visitor.tab.get_by_text("refused that key")).to_be_visible()

        key.fill("sesame")
        key.press("Enter")
        expect(key).to_be_hidden()
        visitor.ask("Hello")
        visitor.tab.close()


def test_a_model_without_a_template_is_explained(visitor, serve, tmp_path):
    visitor.expected_complaints = ["400"]
    shutil.copytree(MODEL, tmp_path / "base", ignore=shutil.ignore_patterns("*.jinja"))
    with serve(tmp_path / "base", "--threads", 1) as url:
        visitor.open(url)
        expect(visitor.tab.get_by_role("heading", name="This model cannot chat")).to_be_visible()
        expect(visitor.message).to_be_disabled()
        visitor.tab.close()
