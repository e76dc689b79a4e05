// Keeps a page current. Only parts marked data-live are replaced, and none of them holds typed text.
const HOVERED = "a:hover, label:hover + a, article:has(button:hover) h2 a";
const EVERY_MS = 3000;
const PATIENCE_MS = 15000;

const drawn = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
const request = document.getElementById("request");
let trouble = null;

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const timeStyle = time.dataset.clock || "long";
    const text = new Date(time.dateTime).toLocaleString(undefined, { dateStyle: "medium", timeStyle });
    if (time.dataset.clock) time.textContent = text;
    else time.title = text;
  }
}

function replace(part, fresh) {
  if (!fresh || fresh.innerHTML === drawn.get(part.id)) return;
  // Rows must not move under a pointer that is about to click one.
  if (part.querySelector(HOVERED) && links(part) !== links(fresh)) return;
  drawn.set(part.id, fresh.innerHTML);
  const focused = part.contains(document.activeElement) && selectorOf(document.activeElement);
  const opened = [...part.querySelectorAll("details")].map((each) => each.open);
  part.replaceChildren(...fresh.childNodes);
  part.querySelectorAll("details").forEach((each, place) => (each.open = opened[place] ?? each.open));
  if (focused) part.querySelector(focused)?.focus({ preventScroll: true });
  localise(part);
  document.dispatchEvent(new Event("refreshed"));
}

function selectorOf(element) {
  return element.id ? `#${CSS.escape(element.id)}` : `a[href="${CSS.escape(element.getAttribute("href"))}"]`;
}

function links(part) {
  const hovered = [...document.querySelectorAll(`#${part.id} a`)].findIndex((link) => link.matches(HOVERED));
  return part.querySelectorAll("a")[hovered]?.getAttribute("href");
}

function update(page) {
  document.title = page.title;
  // A request that has changed stays as it is shown, under a notice, until the reviewer asks for the new one.
  const changed = request && page.getElementById("request")?.dataset.seen !== request.dataset.seen;
  for (const part of document.querySelectorAll("[data-live]")) {
    if (!(changed && request.contains(part))) replace(part, page.getElementById(part.id));
  }
  const news = document.getElementById("news");
  const notice = changed ? (page.getElementById("latest")?.innerHTML ?? "") : "";
  if (news && notice !== (drawn.get("news") ?? "")) {
    drawn.set("news", notice);
    news.innerHTML = notice;
  }
}

function report(what) {
  trouble = what;
  for (const line of document.querySelectorAll("[data-trouble]")) line.hidden = line.dataset.trouble !== what;
  for (const calm of document.querySelectorAll("[data-calm]")) calm.hidden = what !== null;
}

async function look() {
  try {
    const options = { headers: { "Gatepost-Refresh": "1" }, redirect: "manual", signal: AbortSignal.timeout(PATIENCE_MS) };
    const answer = await fetch(document.body.dataset.watch, options);
    if (answer.type === "opaqueredirect" || answer.status === 401) return report("signed-out");
    if (answer.status >= 500) return report("unreachable");
    if (answer.status === 429) return;
    if (!answer.ok) return report("gone");
    if ("reload" in document.body.dataset) return location.replace(document.body.dataset.watch);
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (page.body.dataset.person !== document.body.dataset.person) return report("other-person");
    update(page);
    report(null);
  } catch {
    report("unreachable");
  }
}

async function watch() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
    if (!document.hidden) await look();
  }
}

// Sent into an outage, a form would be replaced by the browser's error page, and what was typed with it.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if ((event.submitter?.formMethod || form.method) !== "post") return;
  const cutOff = form.matches("#decision") && ["unreachable", "signed-out", "other-person"].includes(trouble);
  if (cutOff || form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), PATIENCE_MS);
});
addEventListener("pageshow", () => document.querySelectorAll("form").forEach((form) => (form.ariaBusy = null)));
document.addEventListener("draftrestored", () => localise(document));

localise(document);
if (document.body.dataset.watch) watch();
