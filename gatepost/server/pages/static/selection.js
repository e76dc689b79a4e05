// Keeps the queue's selection in this tab, through live refreshes, other pages of the queue and a look at a request.
const KEY = `gatepost.selection ${document.body.dataset.person}`;

const panel = document.getElementById("select");
const boxes = () => [...document.querySelectorAll(".pick input")];

if (document.querySelector("[data-ends-selection]")) sessionStorage.removeItem(KEY);
document.querySelector("form.me")?.addEventListener("submit", () => sessionStorage.removeItem(KEY));
const selected = new Set(JSON.parse(sessionStorage.getItem(KEY)));

function show() {
  if (selected.size) sessionStorage.setItem(KEY, JSON.stringify([...selected]));
  else sessionStorage.removeItem(KEY);
  for (const box of boxes()) box.checked = selected.has(box.value);
  document.getElementById("selected").textContent = `${selected.size} selected`;
  panel.querySelector("button").disabled = !selected.size;
}

if (panel) {
  document.addEventListener("change", ({ target }) => {
    if (!target.matches(".pick input")) return;
    selected[target.checked ? "add" : "delete"](target.value);
    show();
  });
  panel.addEventListener("toggle", () => {
    if (!panel.open) selected.clear();
    show();
  });
  panel.querySelector("form").addEventListener("formdata", ({ formData }) => {
    formData.delete("request");
    for (const id of selected) formData.append("request", id);
  });
  document.addEventListener("refreshed", show);
  for (const box of boxes()) if (box.checked) selected.add(box.value);
  selected.delete(document.getElementById("done")?.dataset.request);
  panel.open ||= selected.size > 0;
  show();
}
