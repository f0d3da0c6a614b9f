// Keeps the page up to date.

import { get, hasToken, path, poll, setToken } from "./api.js";
import { Card } from "./card.js";
import { change } from "./changes.js";
import { $, arrange, setState, setText } from "./dom.js";
import * as editor from "./editor.js";
import { isBeingRead, refreshEvents } from "./events.js";
import { showLoad } from "./load.js";

const STATUS_MS = 1000;
const PICTURE_MS = 200;

const [adder, login, noCameras] = [$("#adder"), $("#login"), $("#no-cameras")];
const LOST = $("#lost").textContent;
const cards = new Map();
let latest = null;

async function refreshStatus() {
  try {
    latest = await get(path("status"));
  } catch (error) {
    latest = null;
    if (error.status === 401) return askForToken();
    setText($("#lost"), error.status === 403 ? `Refused: ${error.message}.` : LOST);
  }
  $("#lost").hidden = latest !== null;
  document.body.classList.toggle("is-lost", !latest);
  if (!latest) return setState($("#health"), "No connection", "bad");
  login.close();
  showCameras(latest.cameras);
  showSummary(latest);
  showLoad(latest);
  if (!isBeingRead()) await refreshEvents();
}

function showSummary({ cameras, model, precision, version, config, read_only, save_changes, deliveries, storage_error }) {
  const flowing = cameras.filter((camera) => camera.is_flowing).length;
  const tone = !flowing ? "bad" : flowing < cameras.length || storage_error ? "warn" : "good";
  setState($("#health"), `${flowing} of ${cameras.length} running`, cameras.length ? tone : "");
  setText($("#model"), `${model.split("/").pop()} · ${precision.split(",")[0]}`);
  let saving = config ? `Changes are saved to ${config}` : "The first change creates a config file";
  if (!save_changes) saving = "Changes last until this run ends";
  setText($("#about"), `AFSS ${version} · ${read_only ? "Read-only" : saving}`);
  document.body.classList.toggle("read-only", read_only);
  const troubles = Object.entries(deliveries)
    .filter(([, { error }]) => error)
    .map(([name, { error, waiting }]) => `${waiting} waiting for ${name}: ${error}.`);
  $("#unsaved").hidden = !storage_error;
  setText($("#unsaved"), `Not everything is being saved: ${storage_error}.`);
  $("#undelivered").hidden = !troubles.length;
  setText($("#undelivered"), troubles.join(" "));
}

function showCameras(cameras) {
  for (const [name, card] of cards) {
    if (cameras.some((camera) => camera.name === name)) continue;
    if (editor.openCard() === card) $("#editor").close();
    card.discard();
    cards.delete(name);
  }
  for (const camera of cameras) {
    if (!cards.has(camera.name)) cards.set(camera.name, new Card(camera.name, editor.open));
    cards.get(camera.name).update(camera);
  }
  noCameras.hidden = false;
  arrange($("#cameras"), cards.size ? [...cards.values()].map((card) => card.node) : [noCameras]);
  editor.refresh();
}

/** One request serves all the cameras in sight, and the others cost the server nothing. */
async function refreshPictures() {
  const open = editor.openCard();
  const watched = open ? [open] : [...cards.values()].filter((card) => card.isInSight);
  if (!latest || !watched.length) return;
  const query = watched.map(({ name, view }) => ["camera", `${name}:${view?.frame ?? ""}`]);
  const views = await get(path("views"), query);
  await Promise.all(views.map((view) => cards.get(view.camera)?.show(view)));
  editor.refresh();
}

function askForToken() {
  setState($("#health"), "Signed out", "");
  setText($(".problem", login), hasToken() ? "That token is wrong." : "");
  if (!login.open) login.showModal();
}

$("form", login).onsubmit = (event) => {
  event.preventDefault();
  setToken(event.target.elements.token.value);
  event.target.reset();
  refreshStatus();
};

$("#add").onclick = () => {
  const presets = (latest?.presets ?? []).map((name) => new Option(name));
  $("select", adder).replaceChildren(new Option("as the run", ""), ...presets);
  $(".problem", adder).textContent = "";
  adder.showModal();
};

$("form", adder).onsubmit = async (event) => {
  event.preventDefault();
  const { camera, source, classes, preset } = Object.fromEntries(new FormData(event.target));
  const body = { name: camera.trim(), source, classes: classes.trim() || null, preset: preset || null };
  if (await change(adder, path("cameras"), "POST", body)) {
    event.target.reset();
    adder.close();
  }
};

for (const close of document.querySelectorAll(".close")) close.onclick = () => close.closest("dialog").close();
for (const input of document.querySelectorAll("[list=classes]")) {
  input.onfocus = () => $("#classes").replaceChildren(...(latest?.classes ?? []).map((name) => new Option(name)));
}
$("#notice button").onclick = () => ($("#notice").hidden = true);
document.addEventListener("changed", refreshStatus);

poll(refreshStatus, STATUS_MS);
poll(refreshPictures, PICTURE_MS);
