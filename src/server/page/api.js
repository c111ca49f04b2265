// Requests to the server. Paths are relative, so that a proxy may serve it under a prefix.

const NO_ANSWER = 0;
const POLL_TIMEOUT_MS = 10_000;

class ApiError extends Error {
  constructor(status, message, retryAfter = null) {
    super(message);
    this.status = status;
    this.retryAfter = retryAfter;
  }
}

let apiKey = tabStorage.read("key", "");

function useKey(key) {
  apiKey = key;
  tabStorage.write("key", key);
}

async function refusalOf(response) {
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `The server answered with status ${response.status}.`;
  return new ApiError(response.status, message, response.headers.get("Retry-After"));
}

/** A GET, or with a body a POST. Throws ApiError unless it succeeds. */
async function request(path, body, signal = AbortSignal.timeout(POLL_TIMEOUT_MS)) {
  const options = { headers: {}, cache: "no-store", signal };
  if (apiKey) {
    // A header holds bytes, one to a character.
    options.headers.Authorization =
      "Bearer " + String.fromCharCode(...new TextEncoder().encode(apiKey));
  }
  if (body) {
    options.method = "POST";
    options.headers["Content-Type"] = "application/json";
    options.body = JSON.stringify(body);
  }

  const response = await fetch(path, options).catch(() => {
    throw new ApiError(NO_ANSWER, "The server does not answer.");
  });
  if (!response.ok) {
    throw await refusalOf(response);
  }
  return response;
}

/** The chunks of a streamed chat completion. */
async function* chatChunks(body, signal) {
  const streamed = { ...body, stream: true, stream_options: { include_usage: true } };
  const response = await request("v1/chat/completions", streamed, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();

  let unfinishedLine = "";
  let complete = false;
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) {
      break;
    }
    const lines = (unfinishedLine + value).split("\n");
    unfinishedLine = lines.pop();

    for (const line of lines.filter((line) => line.startsWith("data:"))) {
      const data = line.slice("data:".length).trim();
      complete = data === "[DONE]";
      if (!complete) {
        const chunk = JSON.parse(data);
        if (chunk.error) {
          throw new ApiError(500, chunk.error.message);
        }
        yield chunk;
      }
    }
  }
  if (!complete) {
    throw new ApiError(NO_ANSWER, "The connection to the server was lost.");
  }
}

/** The model's card, with `chatRefusal`: why even the simplest chat fails, or "". */
async function fetchModel() {
  const card = (await (await request("v1/models")).json()).data[0];
  const hello = { messages: [{ role: "user", content: "Hello" }] };
  const failure = await request("apply-template", hello).catch((error) => error);
  return { ...card, chatRefusal: failure.status === 400 ? failure.message : "" };
}
