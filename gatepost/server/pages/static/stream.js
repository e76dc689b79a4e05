// Shows what the run streams. A draft goes once the page has had time to show the result that replaces it.
const DRAFTS = 8;
const LENGTH = 20000;
const REPLACED_MS = 4000;
const RETRY_MS = 10000;

const card = document.getElementById("stream");
const list = card.querySelector("[role=log]");
const drafts = new Map();
let events = null;
let openedAt = -Infinity;

function begin(chunk) {
  drafts.get(chunk.source)?.element.remove();
  drafts.delete(chunk.source);
  const element = card.querySelector("template").content.firstElementChild.cloneNode(true);
  element.querySelector("bdi").textContent = chunk.action ?? chunk.node;
  if (chunk.attempt > 1) element.querySelector("[data-attempt]").textContent = `attempt ${chunk.attempt}`;
  const draft = { element, text: element.querySelector(".said").appendChild(new Text()), attempt: chunk.attempt, next: 0 };
  list.append(element);
  drafts.set(chunk.source, draft);
  if (drafts.size > DRAFTS) drop([...drafts].reduce((one, other) => (other[1].at < one[1].at ? other : one))[0]);
  return draft;
}

function drop(source) {
  drafts.get(source).element.remove();
  drafts.delete(source);
  card.hidden = !drafts.size;
}

function show(chunk) {
  const known = drafts.get(chunk.source);
  const draft = known?.attempt === chunk.attempt ? known : begin(chunk);
  if (chunk.index < draft.next) return; // sent again after a reconnection
  draft.text.appendData((chunk.index > draft.next ? "… " : "") + chunk.text);
  if (draft.text.length > LENGTH) draft.text.replaceData(0, draft.text.length - LENGTH, "…");
  draft.next = chunk.index + 1;
  draft.at = performance.now();
  card.hidden = false;
}

// A hidden tab gives its stream back: a browser has few connections to one server, and a caller few streams.
function listen(wanted) {
  if (!wanted) {
    events?.close();
    events = null;
  } else if (!events || (events.readyState === EventSource.CLOSED && performance.now() - openedAt > RETRY_MS)) {
    events = new EventSource(card.dataset.source);
    events.onmessage = (event) => show(JSON.parse(event.data));
    openedAt = performance.now();
  }
}

function check() {
  const { dataset } = document.querySelector("[data-run-status]");
  const ended = "ended" in dataset;
  listen(!ended && !document.hidden);
  for (const [source, draft] of drafts) {
    if (ended || (dataset.runStatus !== "running" && performance.now() - draft.at > REPLACED_MS)) drop(source);
  }
}

check();
setInterval(check, 1000);
for (const name of ["visibilitychange", "refreshed"]) document.addEventListener(name, check);
addEventListener("pagehide", () => listen(false));
