// Draws a camera's picture with its tracks and shapes.

import { colour } from "./dom.js";

export const KINDS = ["masks", "zones", "lines"];
const INK = "#070a0e";
const LABEL_HEIGHT = 15;

/** Where the picture lies in the canvas, in CSS pixels. */
export function frameOf(canvas, view) {
  const [width, height] = view.size;
  const scale = Math.min(canvas.clientWidth / width, canvas.clientHeight / height);
  const left = (canvas.clientWidth - width * scale) / 2;
  const top = (canvas.clientHeight - height * scale) / 2;
  return { left, top, width: width * scale, height: height * scale, scale };
}

/** `draft` is a shape being drawn. It stands in for the saved one that it `replaces`. */
export function paint(canvas, view, layout, draft = null) {
  const density = Math.min(devicePixelRatio, 2);
  const size = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * density));
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  const pen = canvas.getContext("2d");
  pen.resetTransform();
  pen.clearRect(0, 0, ...size);
  if (!view) return;
  const frame = frameOf(canvas, view);
  pen.scale(density, density);
  pen.translate(frame.left, frame.top);
  pen.drawImage(view.image, 0, 0, frame.width, frame.height);
  Object.assign(pen, { font: "600 11px system-ui, sans-serif", lineJoin: "round" });
  for (const kind of KINDS) {
    for (const [name, { points }] of Object.entries(layout[kind])) {
      if (draft?.kind !== kind || draft.replaces !== name) shape(pen, frame, kind, points, name);
    }
  }
  for (const track of view.tracks) box(pen, frame, track);
  if (draft?.points.length) shape(pen, frame, draft.kind, draft.points, null);
  canvas.dataset.frame = view.frame;
}

function box(pen, frame, track) {
  const [left, top, right, bottom] = track.box.map((edge) => edge * frame.scale);
  // The golden angle keeps the colours of neighbouring IDs apart.
  const tone = `hsl(${(track.id * 137.5) % 360} 90% 72%)`;
  Object.assign(pen, { strokeStyle: tone, lineWidth: 1.5 });
  pen.strokeRect(left, top, right - left, bottom - top);
  label(pen, frame, `${track.class} ${track.id}`, left - 1, top - LABEL_HEIGHT, INK, tone);
}

function shape(pen, frame, kind, shares, name) {
  const points = shares.map(([x, y]) => [x * frame.width, y * frame.height]);
  const tone = colour(kind);
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  if (kind !== "lines") {
    pen.closePath();
    pen.fillStyle = kind === "masks" ? `${INK}99` : `${tone}2e`;
    pen.fill();
  } else if (points.length === 2) {
    arrow(pen, ...points);
  }
  pen.setLineDash(kind === "masks" ? [6, 4] : []);
  for (const [strokeStyle, lineWidth] of [[`${INK}80`, 4], [tone, 2]]) {
    Object.assign(pen, { strokeStyle, lineWidth }).stroke();
  }
  pen.setLineDash([]);
  if (name !== null) return label(pen, frame, name, points[0][0] + 4, points[0][1] + 4, tone, `${INK}cc`);
  for (const point of points) {
    pen.beginPath();
    pen.arc(...point, 6, 0, 2 * Math.PI);
    Object.assign(pen, { fillStyle: INK }).fill();
    pen.stroke();
  }
}

/** Points the way of a crossing that counts as `in`. */
function arrow(pen, [x1, y1], [x2, y2]) {
  pen.save();
  pen.translate((x1 + x2) / 2, (y1 + y2) / 2);
  pen.rotate(Math.atan2(y2 - y1, x2 - x1));
  pen.moveTo(0, 0);
  pen.lineTo(0, 18);
  pen.moveTo(-5, 12);
  pen.lineTo(0, 18);
  pen.lineTo(5, 12);
  pen.restore();
}

function label(pen, frame, text, x, y, ink, paper) {
  const width = pen.measureText(text).width + 8;
  const left = Math.max(0, Math.min(x, frame.width - width));
  const top = Math.max(0, Math.min(y, frame.height - LABEL_HEIGHT));
  Object.assign(pen, { fillStyle: paper }).fillRect(left, top, width, LABEL_HEIGHT);
  Object.assign(pen, { fillStyle: ink }).fillText(text, left + 4, top + 11);
}
