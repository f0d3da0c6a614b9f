// Where the machine's time goes.

import { $, colour, element, percent, sum } from "./dom.js";

const GIVEN_UP = {
  decoding: "cameras are being watched in turns",
  frames: "frames are being dropped",
  detector: "the detector runs less often than the cameras need",
};

function bar(share, background) {
  const node = element("div", "");
  Object.assign(node.style, { width: `${100 * share}%`, background });
  return node;
}

export function showLoad({ load, cameras }) {
  const { cores, work, free_cores } = load;
  const busy = sum(Object.values(work));
  const [detector, capture] = [work.detector ?? 0, work.capture ?? 0];
  const parts = [
    ["Detector", detector, colour("full")],
    ["Decoding", capture, colour("good")],
    ["Tracking", busy - detector - capture, colour("warp")],
    ["Ray and other programs", Math.max(cores - free_cores - busy, 0), "#66758a"],
  ];
  $("#cores").textContent = cores === 1 ? "1 core" : `${cores} cores`;
  $("#headroom").textContent = percent(free_cores / cores);
  $("#free").textContent = `headroom, or ${free_cores.toFixed(1)} cores`;
  $("#work").replaceChildren(...parts.map(([, used, tone]) => bar(used / cores, tone)));
  $("#roles").replaceChildren(...parts.map(([name, used, tone]) => {
    const key = element("i", "");
    key.style.background = tone;
    return element("li", "", key, `${name} ${percent(Math.max(used, 0) / cores)}`);
  }));

  const worst = Object.keys(GIVEN_UP).find((level) => cameras.some((c) => c.shedding === level));
  $("#overload").hidden = !worst;
  $("#overload").textContent = `Overloaded: ${GIVEN_UP[worst]}.`;

  $("#shares").replaceChildren(...cameras.map(({ name, detector_cores }) => {
    const share = detector ? detector_cores / detector : 0;
    const meter = element("div", "stack", bar(share, colour("full")));
    return element("li", "", element("span", "", name), meter, element("span", "quiet", percent(share)));
  }));
}
