// Small tools for the document. Strings only ever enter it as text nodes.

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Text that only grew keeps its selection, and unchanged text is not read aloud again. */
function setText(node, text) {
  const shown = node.firstChild;
  if (!shown || !text.startsWith(shown.data)) {
    node.textContent = text;
  } else if (text.length > shown.length) {
    shown.appendData(text.slice(shown.length));
  }
}

/** Shows the node only while it has something to say. */
function say(node, text) {
  setText(node, text);
  node.hidden = text === "";
}

/** Keeps the end of a box in view through a change, unless the reader has scrolled up. */
function followingEnd(box, change) {
  const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
  change();
  if (atEnd) {
    box.scrollTop = box.scrollHeight;
  }
}

/** The Enter that accepts an input method's word is not one. Safari marks it only by the code. */
const isPlainEnter = (event) =>
  event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229;

function submitOnEnter(field) {
  field.addEventListener("keydown", (event) => {
    if (isPlainEnter(event)) {
      event.preventDefault();
      field.form.requestSubmit();
    }
  });
}

function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

/** A narrow screen shows one of "chat", "settings" and "metrics". */
function showView(name) {
  document.body.dataset.view = name;
  for (const button of document.querySelectorAll("nav button")) {
    button.ariaPressed = button.value === name;
  }
}

const formatNumber = (value) =>
  value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 2 : value < 100 ? 1 : 0 });

/** What outlives a reload, but not the tab. The page works where storage is off or full. */
const tabStorage = {
  read(name, fallback) {
    try {
      return JSON.parse(sessionStorage.getItem(`halfbyte.1.${name}`)) ?? fallback;
    } catch {
      return fallback;
    }
  },

  write(name, value) {
    try {
      sessionStorage.setItem(`halfbyte.1.${name}`, JSON.stringify(value));
    } catch {
      // It is only a convenience.
    }
  },
};
