// The conversation: its turns, and the request that adds the next.

const SHORTEST_TIMED_SECONDS = 0.05;

const newQuestion = (content) => ({ role: "user", content });

const newAnswer = () => ({
  role: "assistant",
  reasoning: "",
  content: "",
  calls: [], // each has an id, a name, arguments, and the result that the user types
  finish: null, // the server's finish_reason, "stopped" or "failed"
  firstTokenSeconds: null,
  tokensPerSecond: null,
  usage: null,
});

const hasBegun = (answer) => answer.firstTokenSeconds !== null;

function messagesOf(turn) {
  if (turn.role === "user") {
    return [turn];
  }
  const calls = awaitsResults(turn) ? turn.calls : []; // others may have been cut
  const message = {
    role: "assistant",
    content: turn.content,
    reasoning_content: turn.reasoning || undefined,
  };
  if (calls.length > 0) {
    message.tool_calls = calls.map((call) => ({
      id: call.id,
      type: "function",
      function: { name: call.name, arguments: call.arguments },
    }));
  }
  const results = calls
    .filter((call) => call.result !== "")
    .map((call) => ({ role: "tool", tool_call_id: call.id, content: call.result }));
  return [message, ...results];
}

function addDelta(answer, delta) {
  answer.reasoning += delta.reasoning_content ?? "";
  answer.content += delta.content ?? "";
  for (const { index, id, function: part } of delta.tool_calls ?? []) {
    answer.calls[index] ??= { id, name: part.name, arguments: "", result: "" };
    answer.calls[index].arguments += part.arguments ?? "";
  }
}

/** After the first token. An answer that came all but at once is timed from its request. */
function tokensPerSecond(tokens, firstTokenSeconds, seconds) {
  const decoding = seconds - firstTokenSeconds;
  return decoding >= SHORTEST_TIMED_SECONDS ? (tokens - 1) / decoding : tokens / seconds;
}

/** Fills in `answer` as the stream comes. */
async function receiveAnswer(answer, body, signal, onGrowth) {
  const start = performance.now();
  let finish = null;
  for await (const { choices, usage } of chatChunks(body, signal)) {
    const seconds = (performance.now() - start) / 1000;
    answer.firstTokenSeconds ??= seconds;
    for (const choice of choices) {
      addDelta(answer, choice.delta);
      finish = choice.finish_reason;
    }
    if (usage) {
      answer.usage = usage;
      answer.tokensPerSecond =
        tokensPerSecond(usage.completion_tokens, answer.firstTokenSeconds, seconds);
    }
    onGrowth();
  }
  answer.finish = finish;
}

function describeFailure(error) {
  if (error.status === 401) {
    return "The server needs its API key. Enter it above, then send again.";
  }
  if (error.status === 429) {
    const wait = /^\d+$/.test(error.retryAfter) ? `${error.retryAfter} s` : "a moment";
    return `The server is busy. Send again in ${wait}. It says: ${error.message}`;
  }
  return error.message;
}

/** However often it is called, `draw` runs once before the next frame. */
function oncePerFrame(draw) {
  let frame = null;
  return () => {
    frame ??= requestAnimationFrame(() => {
      frame = null;
      draw();
    });
  };
}

class Chat {
  constructor() {
    this.turns = tabStorage.read("turns", []);
    this.refusal = ""; // why the model cannot chat
    this.running = null; // the AbortController of the answer that is coming
    this.transcript = new Transcript({
      sendResults: () => this.mayAsk() && this.ask(this.turns),
      answerAgain: () => this.mayAsk() && this.ask(this.turns.slice(0, -1)),
    });
    this.show();
  }

  adaptTo(model) {
    this.refusal = model.chatRefusal;
    this.show();
  }

  /** Sends what is typed, or else an example. A message that gets no answer is put back. */
  async send(example) {
    const field = byId("message");
    const text = example ?? field.value;
    if (text.trim() === "" || !this.mayAsk()) {
      return;
    }
    if (!example) {
      field.value = "";
    }
    if (!(await this.ask([...this.turns, newQuestion(text)]))) {
      field.value = field.value === "" ? text : `${text}\n${field.value}`;
    }
  }

  stop() {
    this.running?.abort();
  }

  clear() {
    this.stop();
    this.turns = [];
    say(byId("error"), "");
    this.show();
  }

  /** A reload breaks off the answer that is coming. */
  save() {
    const turns = [...this.turns];
    const coming = this.running && turns.pop();
    if (coming && hasBegun(coming)) {
      turns.push({ ...coming, finish: "failed" });
    }
    tabStorage.write("turns", turns);
  }

  mayAsk() {
    return !this.running && !this.refusal && settingsAreValid();
  }

  /** Adds an answer to `turns`. If none even begins, all is as before and it returns false. */
  async ask(turns) {
    const before = this.turns;
    const answer = newAnswer();
    const body = chatRequest(turns.flatMap(messagesOf));
    const { signal } = (this.running = new AbortController());
    this.turns = [...turns, answer];

    say(byId("error"), "");
    this.show();
    byId("scroller").scrollTop = byId("scroller").scrollHeight;
    byId("message").focus();

    try {
      const showGrowth = () => this.running && this.transcript.showGrowth(answer);
      await receiveAnswer(answer, body, signal, oncePerFrame(showGrowth));
    } catch (error) {
      answer.finish = signal.aborted ? "stopped" : "failed";
      say(byId("error"), signal.aborted ? "" : describeFailure(error));
    }

    const wasCleared = !this.turns.includes(answer);
    if (!hasBegun(answer) && !wasCleared) {
      this.turns = before;
    }
    this.running = null;
    this.show();
    this.placeFocus();
    return hasBegun(answer);
  }

  /** It stays where the user is at work. */
  placeFocus() {
    const field = byId("message");
    const idle = [document.body, byId("stop"), field].includes(document.activeElement);
    if (!idle || !getSelection().isCollapsed) {
      return;
    }
    if (awaitsResults(this.turns.at(-1)) && field.value === "") {
      this.transcript.focusResult(this.turns.at(-1));
    } else {
      field.focus();
    }
  }

  show() {
    byId("welcome").hidden = this.turns.length > 0 || this.refusal !== "";
    byId("no-chat").hidden = this.refusal === "";
    setText(byId("no-chat-reason"), `The server says: ${this.refusal}`);
    byId("message").disabled = byId("send").disabled = this.refusal !== "";
    byId("send").hidden = this.running !== null;
    byId("stop").hidden = this.running === null;
    this.transcript.show(this.turns);
  }
}
