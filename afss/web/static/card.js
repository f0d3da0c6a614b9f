// One camera in the grid.

import { $, colour, element, percent, setState, setText, sum } from "./dom.js";
import { paint } from "./picture.js";

const ACTIONS = { F: "full", W: "warp", S: "skip" };
const STRIP_FRAMES = 120;

const total = (byClass) => sum(Object.values(byClass ?? {}));

export function countsOf(camera, kind, name) {
  const totals = camera.totals[kind]?.[name];
  if (kind === "masks") return "change here is ignored";
  if (kind === "lines") return `${total(totals?.in)} in · ${total(totals?.out)} out`;
  const dwell = totals?.mean_dwell ? ` · ${totals.mean_dwell.toFixed(1)} s each` : "";
  return `${totals?.occupancy ?? "–"} now · ${total(totals?.entries)} entered${dwell}`;
}

const FAULTS = {
  offline: "offline", stalled: "stalled", frozen: "frozen",
  detector_failed: "no detector", overloaded: "dropping",
};

function stateOf({ state, health, is_live, shedding, warnings }) {
  if (state === "offline" || state === "failed") return [state, "bad"];
  if (state !== "running") return [state, ""];
  if (health in FAULTS) return [FAULTS[health], "bad"];
  if (health === "starting") return ["starting", ""];
  if (shedding !== "nothing") return ["overloaded", "warn"];
  return [is_live ? "live" : "running", warnings.length ? "warn" : "good"];
}

const inSight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) target.card.isInSight = isIntersecting;
});

export class Card {
  view = null;
  isInSight = false;

  constructor(name, open) {
    this.name = name;
    this.node = $("#card").content.firstElementChild.cloneNode(true);
    this.node.card = this;
    this.node.dataset.camera = name;
    this.canvas = $(".picture canvas", this.node);
    this.canvas.ariaLabel = `The picture of ${name}`;
    $("h2", this.node).textContent = $("h2", this.node).title = name;
    $(".open", this.node).onclick = $(".picture", this.node).onclick = () => open(this);
    inSight.observe(this.node);
  }

  update(camera) {
    this.camera = camera;
    const { fps, lag, drops, decisions } = camera;
    setState($(".state", this.node), ...stateOf(camera));
    setText($(".fps", this.node), fps ? `${fps.toFixed(1)} fps` : "–");
    setText($(".lag", this.node), lag === null ? "–" : `${lag.toFixed(2)} s`);
    setText($(".drops", this.node), drops.toLocaleString());
    const looks = decisions.split("F").length - 1;
    setText($(".looks", this.node), decisions ? percent(looks / decisions.length) : "–");
    this.#strip(decisions);
    $(".warning", this.node).hidden = !camera.warnings.length;
    setText($(".warning", this.node), camera.warnings.at(-1) ?? "");
    const counts = ["lines", "zones"].flatMap((kind) =>
      Object.keys(camera.layout[kind]).map((name) =>
        element("li", "", element("i", kind), element("b", "", name), countsOf(camera, kind, name))));
    $(".counts", this.node).replaceChildren(...counts);
    this.#paint();
  }

  async show({ jpeg, ...view }) {
    const image = Object.assign(new Image(), { src: `data:image/jpeg;base64,${jpeg}` });
    await image.decode();
    this.view = { ...view, image };
    this.#paint();
  }

  discard() {
    inSight.unobserve(this.node);
  }

  #paint() {
    const { is_flowing, cause, layout } = this.camera;
    let veil = this.view ? "" : "Waiting for a picture";
    if (!is_flowing) veil = cause ?? `This camera is ${stateOf(this.camera)[0]}`;
    setText($(".veil", this.node), veil);
    if (this.isInSight) paint(this.canvas, this.view, layout);
  }

  #strip(decisions) {
    const strip = Object.assign($(".strip", this.node), { width: STRIP_FRAMES });
    const pen = strip.getContext("2d");
    strip.title = strip.ariaLabel = `Decisions on the last ${decisions.length} frames, newest on the right`;
    [...decisions].forEach((letter, index) => {
      pen.fillStyle = colour(ACTIONS[letter]);
      pen.fillRect(STRIP_FRAMES - decisions.length + index, 0, 1, 1);
    });
  }
}
