// Wires the controls, and watches the server.

const POLL_MS = 1000;

// Counts for each expert can make /metrics megabytes long, and it is then read less often.
const POLL_BYTES_PER_MS = 400;

const SAVED_FIELDS = ["message", "system", "temperature", "max-tokens", "tools"];

const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
const nextEvent = (target, name) =>
  new Promise((resolve) => target.addEventListener(name, resolve, { once: true }));

function showStatus(state, words, trouble = "") {
  byId("status").dataset.state = state;
  setText(byId("status"), words);
  say(byId("trouble"), trouble);
  byId("key-form").hidden = state !== "locked";
}

function showModel(model) {
  const context = `${formatNumber(model.max_model_len)} tokens of context`;
  const facts = [model.quantization.toUpperCase(), context];
  document.title = `${model.id} · halfbyte`;
  setText(byId("model-name"), model.id);
  setText(byId("model-facts"), facts.filter(Boolean).join(" · "));
}

async function askForKey() {
  showStatus("locked", "Needs a key");
  const reason = apiKey ? "The server refused that key." : "This server needs its API key.";
  setText(byId("key-reason"), reason);
  byId("key").focus();
  byId("key").select();

  await nextEvent(byId("key-form"), "submit");
  useKey(byId("key").value.trim());
  byId("message").focus();
}

async function waitOut(error) {
  if (error.status === 401) {
    return askForKey();
  }
  if (error.status === 503) {
    showStatus("waiting", "Not ready", `${error.message} This page keeps trying.`);
  } else {
    const cause = error instanceof ApiError ? error.message : "The server does not answer.";
    showStatus("lost", "Offline", `${cause} This page keeps trying, and keeps what you typed.`);
  }
  return sleep(POLL_MS);
}

/** After any trouble the model is read again, since the server may have started with another. */
async function watchServer(chat, dashboard) {
  let model = null;
  for (;;) {
    try {
      if (!model) {
        model = await fetchModel();
        showModel(model);
        adaptSettings(model);
        chat.adaptTo(model);
      }
      const metrics = await (await request("metrics")).text();
      dashboard.add(metrics);
      showStatus("ready", "Ready");
      await sleep(Math.max(POLL_MS, metrics.length / POLL_BYTES_PER_MS));
    } catch (error) {
      model = null;
      dashboard.interrupt();
      await waitOut(error);
    }

    if (document.hidden) {
      dashboard.interrupt();
      await nextEvent(document, "visibilitychange");
    }
  }
}

function wireControls(chat) {
  onSubmit(byId("composer"), () => chat.send());
  onSubmit(byId("key-form"), () => {}); // askForKey waits for it
  submitOnEnter(byId("message"));

  byId("stop").addEventListener("click", () => chat.stop());
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !event.isComposing) {
      chat.stop();
    }
  });
  byId("new-chat").addEventListener("click", () => {
    chat.clear();
    showView("chat");
    byId("message").focus();
  });

  for (const button of document.querySelectorAll("nav button")) {
    button.addEventListener("click", () => showView(button.value));
  }
  for (const example of document.querySelectorAll(".example")) {
    example.addEventListener("click", () => {
      if ("needsTool" in example.dataset) {
        offerExampleTools();
      }
      chat.send(example.querySelector("span").textContent);
    });
  }
}

function main() {
  for (const id of SAVED_FIELDS) {
    byId(id).value = tabStorage.read(id, "");
  }
  startSettings();
  const chat = new Chat();
  wireControls(chat);

  addEventListener("pagehide", () => {
    SAVED_FIELDS.forEach((id) => tabStorage.write(id, byId(id).value));
    chat.save();
  });
  watchServer(chat, new Dashboard());
}

main();
