// One camera, large, with tools to draw on it.

import { path } from "./api.js";
import { countsOf } from "./card.js";
import { change } from "./changes.js";
import { $, button, element, setText } from "./dom.js";
import { frameOf, KINDS, paint } from "./picture.js";

const GRAB_PIXELS = 16;
const HINTS = {
  lines: "Tap the two ends. The arrow shows which way counts as in. Drag a point to move it.",
  zones: "Tap three or more corners. Drag a point to move it.",
  masks: "Tap three or more corners around change that should not call the detector.",
};

const dialog = $("#editor");
const canvas = $("canvas", dialog);
const form = $("#draft");
let card = null;
let draft = null;
let dragged = null;
let listed = null;

export const openCard = () => (dialog.open ? card : null);

export function open(chosen) {
  [card, listed] = [chosen, null];
  $("#editor-name").textContent = card.name;
  $("#editor-source").textContent = card.camera.source;
  $("#saved").textContent = "";
  dialog.showModal();
  setDraft(null);
}

export function refresh() {
  if (!dialog.open) return;
  const { layout } = card.camera;
  if (card.view) canvas.parentNode.style.aspectRatio = card.view.size.join(" / ");
  paint(canvas, card.view, layout, draft);
  // Rows are rebuilt only when shapes change, or a button would vanish from under a finger.
  if (listed !== JSON.stringify(layout)) {
    listed = JSON.stringify(layout);
    const rows = KINDS.toReversed().flatMap((kind) => Object.keys(layout[kind]).map((name) => row(kind, name)));
    $("#shapes").replaceChildren(...rows);
  }
  for (const item of $("#shapes").children) {
    setText($("span", item), countsOf(card.camera, item.dataset.kind, item.dataset.name));
  }
  for (const tool of $("#tools").querySelectorAll("[data-kind]")) tool.disabled = !card.view;
  $("#undo").disabled = !draft?.points.length;
  $("#save").disabled = !draft || draft.points.length < (draft.kind === "lines" ? 2 : 3);
}

function row(kind, name) {
  const remove = () => confirm(`Delete ${name}?`) && send("DELETE", [kind, name]);
  const item = element(
    "li", "", element("i", kind), element("p", "", element("b", "", name), element("span", "quiet")),
    button("Edit", "edits edit", () => begin(kind, name)), button("Delete", "edits danger", remove));
  Object.assign(item.dataset, { kind, name });
  return item;
}

function setDraft(next) {
  [draft, dragged] = [next, null];
  form.hidden = !draft;
  $("#tools").hidden = Boolean(draft);
  $(".problem", dialog).textContent = "";
  dialog.classList.toggle("is-drawing", Boolean(draft));
  refresh();
}

function begin(kind, replaces = null) {
  const shapes = card.camera.layout[kind];
  const saved = replaces === null ? { points: [] } : structuredClone(shapes[replaces]);
  let number = 1;
  while (`${kind.slice(0, -1)}-${number}` in shapes) number += 1;
  form.elements.shape.value = replaces ?? `${kind.slice(0, -1)}-${number}`;
  form.elements.classes.value = saved.classes?.join(", ") ?? "";
  $("#draft-classes").hidden = kind === "masks";
  $("#hint").textContent = HINTS[kind];
  $("#saved").textContent = "";
  setDraft({ kind, replaces, saved, points: saved.points });
}

async function send(method, parts, body) {
  const outcome = await change(dialog, path("cameras", card.name, ...parts), method, body);
  $("#saved").textContent = outcome ?? "";
  return outcome !== null;
}

function pointAt(event) {
  const frame = frameOf(canvas, card.view);
  const corner = canvas.getBoundingClientRect();
  const share = (offset, length) => Math.round(1000 * Math.min(Math.max(offset / length, 0), 1)) / 1000;
  return [
    share(event.clientX - corner.left - frame.left, frame.width),
    share(event.clientY - corner.top - frame.top, frame.height),
  ];
}

canvas.onpointerdown = (event) => {
  if (!draft || !card.view) return;
  const [x, y] = pointAt(event);
  const { width, height } = frameOf(canvas, card.view);
  dragged = draft.points.findIndex((at) => Math.hypot((at[0] - x) * width, (at[1] - y) * height) < GRAB_PIXELS);
  if (dragged < 0) {
    if (draft.kind === "lines") draft.points.splice(1);
    dragged = draft.points.push([x, y]) - 1;
  }
  canvas.setPointerCapture(event.pointerId);
  refresh();
};
canvas.onpointermove = (event) => {
  if (dragged === null) return;
  draft.points[dragged] = pointAt(event);
  refresh();
};
canvas.onpointerup = canvas.onpointercancel = () => (dragged = null);

form.onsubmit = async (event) => {
  event.preventDefault();
  const { kind, replaces, saved, points } = draft;
  const name = form.elements.shape.value.trim();
  if (name !== replaces && Object.hasOwn(card.camera.layout[kind], name)) {
    $(".problem", dialog).textContent = `The name ${name} is taken.`;
    return;
  }
  if (replaces !== null && name !== replaces) {
    if (!(await send("POST", [kind, replaces, "rename"], { name }))) return;
    draft.replaces = name;
  }
  const classes = form.elements.classes.value.trim() || null;
  if (await send("PUT", [kind, name], { ...saved, points, classes })) setDraft(null);
};
for (const tool of $("#tools").querySelectorAll("[data-kind]")) tool.onclick = () => begin(tool.dataset.kind);
$("#cancel").onclick = () => setDraft(null);
$("#undo").onclick = () => {
  draft.points.pop();
  refresh();
};
$("#remove").onclick = async () => {
  const question = `Remove ${card.name} with its lines, zones and masks? Its results are kept.`;
  if (confirm(question) && (await send("DELETE", []))) dialog.close();
};
