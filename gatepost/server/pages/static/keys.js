// A letter only ever moves: to another request, a field or a button. Deciding takes Enter on that button.
const TYPING_MS = 500;
const SETTLING_MS = 600;

const toggle = document.getElementById("use-keys");
const form = document.getElementById("decision");
let lastLetter = -Infinity;
let armed = null;
let typed = Boolean(form && "typed" in form.dataset);

function step(by) {
  if (typed && !confirm("Leave this request? What you typed is not sent.")) return;
  const entries = [...document.querySelectorAll(".entry")];
  const at = entries.findIndex((entry) => entry.ariaCurrent);
  (entries[at + by] ?? document.querySelector(by > 0 ? "a[rel=next]" : "a[rel=prev]"))?.click();
}

function press(key, inWord) {
  if (inWord) return;
  if (key === "j" || key === "k") return step(key === "j" ? 1 : -1);
  const target = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (!target) return;
  if (key === "e") return target.click();
  target.focus();
  if (target.matches("button")) armed = target;
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.activeElement.blur();
  if (event.key === "Enter" && event.repeat && event.target.matches("button")) event.preventDefault();
  if (event.key.length !== 1 || event.ctrlKey || event.metaKey || event.altKey || !toggle.checked) return;
  if (event.target.matches("input, textarea, select")) return;
  // Someone who types a sentence into no field must not press a button with its spaces.
  if (armed && armed === document.activeElement) {
    event.preventDefault();
    armed.blur();
  }
  armed = null;
  const inWord = event.timeStamp - lastLetter < TYPING_MS;
  lastLetter = event.timeStamp;
  if (event.key === " " || event.repeat) return;
  const before = document.activeElement;
  press(event.key.toLowerCase(), inWord);
  if (document.activeElement !== before) event.preventDefault();
});

// The second half of a double click must not land on the same button of the page that the first half opened.
for (const button of form?.querySelectorAll(".primary, .danger") ?? []) {
  button.ariaDisabled = "true";
  button.addEventListener("click", (event) => button.ariaDisabled && event.preventDefault());
  setTimeout(() => (button.ariaDisabled = null), SETTLING_MS);
}

form?.addEventListener("input", () => (typed = true));
toggle.checked = localStorage.getItem("gatepost.keys") !== "off";
toggle.addEventListener("change", () => localStorage.setItem("gatepost.keys", toggle.checked ? "on" : "off"));
toggle.closest("details").hidden = false;

const listing = document.getElementById("listing");
const current = listing.querySelector("[aria-current]");
if (current) listing.scrollTop = current.offsetTop - listing.clientHeight / 2;
