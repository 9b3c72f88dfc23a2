// Draws the markers' labels so that none overlaps another, and finds the marker under a tap.

import { computeDistance } from "./vectors.js";

const FONT = "bold 13px system-ui";
const LABEL_HEIGHT_PX = 22;
const MAX_LABEL_LENGTH = 24;
const TAP_RADIUS_PX = 18;
const MAX_RING_COUNT = 6;
const EDGE_MARGIN_PX = 24; // for the title, the side labels and the scale bar
const DIRECTIONS = [[0, -1], [0, 1], [1, 0], [-1, 0], [1, -1], [-1, -1], [1, 1], [-1, 1]];

// A box is { center, size }.
const areBoxesOverlapping = (a, b) =>
  [0, 1].every((axis) => Math.abs(a.center[axis] - b.center[axis]) < (a.size[axis] + b.size[axis]) / 2);

// Returns the nearest box around `point` that is inside the view and overlaps none of `obstacles`, or null.
function findFreeBox(view, point, size, obstacles) {
  const limits = [view.widthPx, view.heightPx].map((length, axis) => (length - size[axis]) / 2 - EDGE_MARGIN_PX);
  for (let ring = 0; ring < MAX_RING_COUNT; ring++) {
    for (const direction of DIRECTIONS) {
      const center = point.map((value, axis) => value + direction[axis] * (size[axis] / 2 + 9 + ring * LABEL_HEIGHT_PX));
      const box = { center, size };
      const isInside = center.every((value, axis) => Math.abs(value) <= limits[axis]);
      if (isInside && !obstacles.some((obstacle) => areBoxesOverlapping(box, obstacle))) return box;
    }
  }
  return null;
}

function shortenLabel(label) {
  const characters = [...label];
  return characters.length > MAX_LABEL_LENGTH ? `${characters.slice(0, MAX_LABEL_LENGTH - 1).join("")}…` : label;
}

// `markers` have a `point` in the view. Returns them, each with the `box` of its label if there was room for one.
export function drawLabels(view, markers) {
  const obstacles = markers.map(({ point }) => ({ center: point, size: [12, 12] }));
  view.context.font = FONT;
  const labeledMarkers = markers.map((marker) => {
    const text = shortenLabel(marker.label ?? "");
    const size = [Math.max(LABEL_HEIGHT_PX, view.context.measureText(text).width + 8), LABEL_HEIGHT_PX];
    const box = text ? findFreeBox(view, marker.point, size, obstacles) : null;
    if (box) obstacles.push(box);
    if (box) view.drawPolyline([marker.point, box.center], marker.color);
    return { ...marker, text, box };
  });
  for (const { text, box, color, onOpen } of labeledMarkers.filter((marker) => marker.box)) {
    const { center: [x, y], size: [width, height] } = box;
    const context = Object.assign(view.context, { textAlign: "center", textBaseline: "middle" });
    context.fillStyle = onOpen ? color : "#101418";
    context.fillRect(x - width / 2 + 1, y - height / 2 + 1, width - 2, height - 2);
    context.fillStyle = onOpen ? "#000" : color;
    context.fillText(text, x, y + 1);
  }
  return labeledMarkers;
}

// Returns the pin, which is a marker with `onOpen`, whose label contains `point`, or else the nearest one.
export function findPin(labeledMarkers, point) {
  const pins = labeledMarkers.filter((marker) => marker.onOpen);
  const computeTapDistance = (pin) => computeDistance(pin.point, point);
  return (
    pins.find(({ box }) => box && areBoxesOverlapping(box, { center: point, size: [0, 0] })) ??
    pins.filter((pin) => computeTapDistance(pin) < TAP_RADIUS_PX).sort((a, b) => computeTapDistance(a) - computeTapDistance(b))[0]
  );
}
