// Converts the mouse, touch and keyboard events of a canvas into calls of its view's handlers:
// onTap(point), onDrag(drag), onPan(deltaPx), onZoom(factor, point), onFit(), and optionally onScroll(steps) and onEnter().

import { requestRender } from "./scheduler.js";
import { computeDistance, computeMidpoint, subtractVectors } from "./vectors.js";

export const ZOOM_STEP = 1.4;
const MIN_DRAG_PX = 8;
const PAN_STEP_PX = 30;
const WHEEL_STEP_PX = 40; // a touchpad sends many small deltas
const PAN_DIRECTIONS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const SCROLL_STEPS = { ArrowUp: 1, ArrowDown: -1, PageUp: 10, PageDown: -10 };
const ZOOM_FACTORS = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP };

function getEventPoint(canvas, event) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  return [event.clientX - left - width / 2, event.clientY - top - height / 2];
}

function bindPointers(view) {
  const { canvas } = view;
  const pointers = new Map();
  let drag = null; // null during a pinch
  canvas.onpointerdown = (event) => {
    const point = getEventPoint(canvas, event);
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, point);
    drag = pointers.size === 1 ? { start: point, point, button: event.button, isShifted: event.shiftKey } : null;
  };
  canvas.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    const point = getEventPoint(canvas, event);
    const previousPair = [...pointers.values()];
    pointers.set(event.pointerId, point);
    const pair = [...pointers.values()];
    if (pair.length === 2) {
      view.isDragging = true;
      view.onZoom(computeDistance(...pair) / computeDistance(...previousPair) || 1, computeMidpoint(...pair));
      view.onPan(subtractVectors(computeMidpoint(...pair), computeMidpoint(...previousPair)));
    } else if (drag && (view.isDragging || computeDistance(point, drag.start) > MIN_DRAG_PX)) {
      Object.assign(drag, { deltaPx: subtractVectors(point, drag.point), point, isFirst: !view.isDragging });
      view.isDragging = true;
      view.onDrag(drag);
    }
    requestRender();
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (event.type === "pointerup" && drag?.button === 0 && !view.isDragging) view.onTap(drag.start);
    pointers.delete(event.pointerId);
    drag = null;
    view.isDragging = false;
    requestRender();
  };
}

function bindWheel(view) {
  let pendingPx = 0;
  view.canvas.onwheel = (event) => {
    event.preventDefault();
    const deltaPx = event.deltaY * (event.deltaMode ? WHEEL_STEP_PX : 1);
    if (event.ctrlKey || !view.onScroll) view.onZoom(ZOOM_STEP ** (-deltaPx / 150), getEventPoint(view.canvas, event));
    else if (Math.abs((pendingPx += deltaPx)) >= WHEEL_STEP_PX) {
      view.onScroll(-Math.sign(pendingPx));
      pendingPx = 0;
    }
    requestRender();
  };
}

// Returns whether the key has a function.
function handleKey(view, { key, shiftKey }) {
  const deltaPx = PAN_DIRECTIONS[key]?.map((sign) => sign * PAN_STEP_PX);
  if (deltaPx && shiftKey) view.onPan(deltaPx);
  else if (key in SCROLL_STEPS && view.onScroll) view.onScroll(SCROLL_STEPS[key]);
  else if (deltaPx) (view.onRotate ?? view.onPan).call(view, deltaPx);
  else if (key in ZOOM_FACTORS) view.onZoom(ZOOM_FACTORS[key]);
  else if (key === "0") view.onFit();
  else if (key === "Enter" && view.onEnter) view.onEnter();
  else return false;
  return true;
}

export function bindGestures(view) {
  bindPointers(view);
  bindWheel(view);
  view.canvas.tabIndex = 0;
  view.canvas.oncontextmenu = (event) => event.preventDefault();
  view.canvas.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !handleKey(view, event)) return;
    event.preventDefault();
    requestRender();
  };
}
