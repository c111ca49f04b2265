// The settings' form, and what it adds to a request.

const EXAMPLE_TOOLS = `[{
  "name": "get_weather",
  "description":
    "Get the weather in a city",
  "parameters": {
    "type": "object",
    "properties": {
      "city": {"type": "string"}
    },
    "required": ["city"]
  }
}]`;

let serverParsesCalls = true;

/** One function or a list, each bare or in OpenAI's wrapper. Throws what is wrong. */
function parseTools(text) {
  if (text.trim() === "") {
    return [];
  }
  return [JSON.parse(text)].flat().map((tool, index) => {
    const definition = tool?.function ?? tool;
    if (typeof definition?.name !== "string") {
      throw new Error(`Tool ${index + 1} needs a "name".`);
    }
    return { type: "function", function: definition };
  });
}

function checkTools() {
  const field = byId("tools");
  let problem = "";
  try {
    parseTools(field.value);
  } catch (error) {
    problem = error instanceof SyntaxError ? `This is not JSON: ${error.message}` : error.message;
  }
  field.setCustomValidity(problem);
  field.ariaInvalid = problem !== "";
  byId("add-tool").hidden = field.value.trim() !== "";

  const hint = serverParsesCalls
    ? "Functions in JSON, as for OpenAI's API. Nothing is run: you type each call's result."
    : "The server knows no syntax for this model's tool calls, so they would stay plain text.";
  setText(byId("tools-hint"), problem || hint);
}

function adaptSettings(model) {
  serverParsesCalls = model.supported_features.includes("tools");
  checkTools();
}

/** Never replaces what the user wrote. */
function offerExampleTools() {
  if (byId("tools").value.trim() === "") {
    byId("tools").value = EXAMPLE_TOOLS;
    checkTools();
  }
}

/** Takes the user to a setting that is wrong. */
function settingsAreValid() {
  const form = byId("settings");
  if (!form.checkValidity()) {
    showView("settings");
  }
  return form.reportValidity();
}

/** An empty setting is left to the server. */
function chatRequest(messages) {
  const numberIn = (id) => (byId(id).value === "" ? undefined : byId(id).valueAsNumber);
  const system = byId("system").value;
  const tools = parseTools(byId("tools").value);
  return {
    messages: system.trim() ? [{ role: "system", content: system }, ...messages] : messages,
    temperature: numberIn("temperature"),
    max_tokens: numberIn("max-tokens"),
    tools: tools.length > 0 ? tools : undefined,
  };
}

function startSettings() {
  byId("tools").addEventListener("input", checkTools);
  byId("add-tool").addEventListener("click", () => {
    offerExampleTools();
    byId("tools").focus();
  });
  checkTools();
}
