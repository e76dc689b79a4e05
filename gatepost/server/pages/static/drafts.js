// Keeps what was typed into a request's form in this tab, by person and request, until it is decided.
const PREFIX = "gatepost.draft ";
const PATIENCE_MS = 15000;

const keyOf = (element) => PREFIX + JSON.stringify([document.body.dataset.person, element.dataset.request]);

function save(form) {
  const fields = new FormData(form);
  const typed = ["comment", "to", "instead_of"].some((name) => fields.get(name));
  const blank = !typed && !form.querySelector("[name=f], [name^=f-], [name=add]");
  if (blank) sessionStorage.removeItem(keyOf(form));
  else sessionStorage.setItem(keyOf(form), new URLSearchParams(fields));
}

// The server draws the draft, since only it knows the form's rows and whether the request has changed meanwhile.
async function restore(form, saved) {
  const request = document.getElementById("request");
  request.inert = true;
  try {
    const body = new URLSearchParams(`${saved}&do=restore`);
    const answer = await fetch(form.action, { method: "POST", body, signal: AbortSignal.timeout(PATIENCE_MS) });
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").getElementById("request");
    if (!fresh) return;
    request.dataset.seen = fresh.dataset.seen;
    request.replaceChildren(...fresh.childNodes);
    document.dispatchEvent(new Event("draftrestored"));
  } finally {
    request.inert = false;
  }
}

document.addEventListener("input", (event) => event.target.form?.matches("#decision") && save(event.target.form));
document.querySelector("form.me")?.addEventListener("submit", () => {
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
});

const done = document.getElementById("done");
if (done) {
  sessionStorage.removeItem(keyOf(done));
  // Coming back to this address later must not drop a newer draft.
  const address = new URL(location);
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}

const form = document.getElementById("decision");
const saved = form && sessionStorage.getItem(keyOf(form));
if ("posted" in document.body.dataset) {
  // This turns the history's entry into a GET, so Back and Reload never ask to send a form again.
  history.replaceState(null, "", location.href);
  if (saved && form.elements.comment && !document.getElementById("unsent")) save(form);
} else if (saved) {
  // If the server cannot be reached, live.js says so, and the draft stays for the next visit.
  restore(form, saved).catch(() => {});
}
