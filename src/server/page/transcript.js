// Shows the turns of a conversation. chat.js says what a turn holds.

const ENDINGS = {
  length: "Cut at the length limit",
  stopped: "Stopped",
  failed: "Broken off",
};

const awaitsResults = (turn) => turn?.finish === "tool_calls";

const formatSeconds = (seconds) =>
  seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${formatNumber(seconds)} s`;

function speedFigures({ firstTokenSeconds, tokensPerSecond, usage }) {
  const figure = (value, words) => html("span", {}, html("b", {}, value), ` ${words}`);
  const figures = [figure(formatSeconds(firstTokenSeconds), "to first token")];
  if (usage) {
    const cached = usage.prompt_tokens_details.cached_tokens;
    figures.push(
      figure(formatNumber(tokensPerSecond), "tokens/s"),
      figure(formatNumber(usage.completion_tokens), "generated"),
      figure(`${formatNumber(cached)} of ${formatNumber(usage.prompt_tokens)}`, "cached"),
    );
  }
  return figures;
}

class QuestionView {
  constructor(turn) {
    this.node = html("div", { class: "question text" }, turn.content);
  }

  update() {}
}

class CallView {
  constructor(call) {
    this.call = call;
    this.arguments = html("div", { class: "arguments code text" });
    this.result = html("textarea", { class: "code", rows: 2, required: "", spellcheck: false });
    this.result.value = call.result;
    this.result.addEventListener("input", () => (call.result = this.result.value));
    submitOnEnter(this.result);

    this.label = html("label", {}, `Result of ${call.name}`, this.result);
    const name = html("code", { class: "name" }, call.name);
    const title = html("p", { class: "hint" }, "Tool call", name);
    this.node = html("div", { class: "call" }, title, this.arguments, this.label);
  }

  update(takesResult) {
    setText(this.arguments, this.call.arguments);
    this.result.readOnly = !takesResult;
    this.label.hidden = !takesResult && this.call.result === "";
  }
}

class AnswerView {
  static showsReasoning = true; // as the user left the last one

  constructor(turn, actions) {
    this.turn = turn;
    this.callViews = [];

    this.summary = html("summary", {});
    this.thoughts = html("div", { class: "text" });
    this.reasoning = html("details", { class: "reasoning" }, this.summary, this.thoughts);
    this.reasoning.open = AnswerView.showsReasoning;
    this.summary.addEventListener("click", () => {
      AnswerView.showsReasoning = !this.reasoning.open;
    });

    this.content = html("div", { class: "content text" });
    this.sendResults = html("button", { class: "primary" }, "Send results");
    this.calls = html("form", { class: "calls" }, this.sendResults);
    onSubmit(this.calls, actions.sendResults);

    this.ending = html("span", { class: "ending" });
    this.speed = html("span", { class: "speed" });
    this.again = html("button", { class: "link", type: "button" }, "Answer again");
    this.again.addEventListener("click", actions.answerAgain);

    const footer = html("footer", {}, this.ending, this.speed, this.again);
    this.node = html("article", { class: "answer", "aria-label": "Answer" },
                     this.reasoning, this.content, this.calls, footer);
  }

  update(isLast) {
    const { turn } = this;
    this.node.ariaBusy = !turn.finish;
    this.updateReasoning();
    setText(this.content, turn.content.replace(/^\n+/, ""));
    this.updateCalls(isLast && awaitsResults(turn));

    say(this.ending, ENDINGS[turn.finish] ?? "");
    if (turn.finish && !this.speed.hasChildNodes()) {
      this.speed.append(...speedFigures(turn));
    }
    this.again.hidden = !isLast || !turn.finish;
  }

  updateReasoning() {
    const text = this.turn.reasoning.trim();
    const tokens = this.turn.usage?.completion_tokens_details.reasoning_tokens;
    this.reasoning.hidden = text === "";
    setText(this.summary, tokens ? `Reasoning, ${formatNumber(tokens)} tokens` : "Reasoning");
    followingEnd(this.thoughts, () => setText(this.thoughts, text));
  }

  updateCalls(takesResults) {
    for (const call of this.turn.calls.slice(this.callViews.length)) {
      const view = new CallView(call);
      this.callViews.push(view);
      this.sendResults.before(view.node);
    }
    this.callViews.forEach((view) => view.update(takesResults));
    this.calls.hidden = this.callViews.length === 0;
    this.sendResults.hidden = !takesResults;
  }
}

class Transcript {
  /** `actions` has the functions `sendResults` and `answerAgain`. */
  constructor(actions) {
    this.actions = actions;
    this.views = new Map();
  }

  /** Turns only come and go at the end. */
  show(turns) {
    followingEnd(byId("scroller"), () => {
      for (const [turn, view] of this.views) {
        if (!turns.includes(turn)) {
          view.node.remove();
          this.views.delete(turn);
        }
      }
      for (const turn of turns) {
        this.viewOf(turn).update(turn === turns.at(-1));
      }
    });
  }

  /** Quicker than `show`, while only the last turn changes. */
  showGrowth(turn) {
    followingEnd(byId("scroller"), () => this.views.get(turn)?.update(true));
  }

  focusResult(turn) {
    this.views.get(turn).callViews[0].result.focus();
  }

  viewOf(turn) {
    if (!this.views.has(turn)) {
      const view =
        turn.role === "user" ? new QuestionView(turn) : new AnswerView(turn, this.actions);
      this.views.set(turn, view);
      byId("transcript").append(view.node);
    }
    return this.views.get(turn);
  }
}
