// The list of recent events.

import { get, path, request } from "./api.js";
import { $, arrange, button, element } from "./dom.js";

const SHOWN = 20;
// A file's events are timed from its start, and a live camera's from 1970.
const LATEST_FILE_TIME = 1e9;
const WORDING = {
  track_start: () => "appeared",
  track_end: () => "was last seen",
  crossing: (event) => `crossed ${event.line} (${event.direction})`,
  zone_entry: (event) => `entered ${event.zone}`,
  zone_exit: (event) => `left ${event.zone}${event.dwell ? ` after ${event.dwell.toFixed(1)} s` : ""}`,
  camera_offline: () => "stopped seeing",
  camera_online: () => "is seeing again",
};

const list = $("#events");
let rows = new Map();

export async function refreshEvents() {
  const types = $("#event-filter").value.split(" ").filter(Boolean);
  const events = await get(path("events"), [["limit", SHOWN], ...types.map((type) => ["type", type])]);
  rows = new Map(events.map((event) => [event.id, rows.get(event.id) ?? row(event)]));
  arrange(list, await Promise.all(rows.values()));
  $("#no-events").hidden = events.length > 0;
}

/** A busy scene would otherwise pull the rows away from under the pointer. */
export const isBeingRead = () => matchMedia("(hover: hover)").matches && list.matches(":hover");

/** Resolves once its picture is in, so that rows do not flicker. */
async function row(event) {
  const subject = event.track_id === undefined ? event.camera : `${event.class} ${event.track_id}`;
  const title = `${subject} ${WORDING[event.type]?.(event) ?? event.type}`;
  const when = event.time > LATEST_FILE_TIME
    ? new Date(1000 * event.time).toLocaleTimeString()
    : `at ${event.time.toFixed(1)} s`;
  const thumb = Object.assign(button("–", "thumb"), { disabled: true, ariaLabel: `Picture: ${title}` });
  if (event.has_picture) await illustrate(thumb, event.id, title).catch(console.debug);
  const detail = [event.camera, when, event.reason].filter(Boolean).join(" · ");
  const text = element("div", "", element("p", "", title), element("p", "quiet", detail));
  return Object.assign(element("li", "", thumb, text), { title: `${title}\n${detail}` });
}

// An <img> cannot send the token, so the picture is fetched.
async function illustrate(thumb, id, title) {
  const blob = await (await request(path("events", id, "picture.jpg"))).blob();
  const load = (image) => Object.assign(image, {
    src: URL.createObjectURL(blob),
    onload: () => URL.revokeObjectURL(image.src),
  });
  thumb.replaceChildren(load(Object.assign(new Image(), { alt: "" })));
  thumb.disabled = false;
  thumb.onclick = () => {
    $("#snapshot h2").textContent = title;
    load($("#snapshot img"));
    $("#snapshot").showModal();
  };
}

$("#event-filter").onchange = refreshEvents;
