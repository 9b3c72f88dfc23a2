// A slice through the viewer's focus.

import { AnatomyView } from "./anatomy_view.js";
import { addScaledVector, computeCrossProduct, computeDotProduct, computeMidpoint, normalizeVector, scaleVector, subtractVectors } from "./vectors.js";

// The radiological convention: the patient's left is at image right, and the sagittal slice is seen from the left.
export const ORTHOGONAL_PLANES = [
  { title: "axial", axes: [[1, 0, 0], [0, -1, 0], [0, 0, -1]] },
  { title: "coronal", axes: [[1, 0, 0], [0, 0, 1], [0, -1, 0]] },
  { title: "sagittal", axes: [[0, 1, 0], [0, 0, 1], [1, 0, 0]] },
];
const MAX_IMAGE_SIDE_PX = 700;
const DEPTH_RESOLUTION_MM = 0.25; // so that a resting tip's noise requests few images
const MAX_MARKER_DEPTH_MM = 3;
const MAX_LAG_MM = 1;
const MAX_LAG_MS = 600;
const CENTRAL_FRACTION = 0.7; // of the view, which the focus may cross before the view is centered on it
const DRAG_PX_PER_STEP = 4;

// Returns two planes that contain the direction of a trajectory, and one that looks along it from the entry.
export function makeTrajectoryPlanes({ entry_mm: entry, target_mm: target }) {
  const backward = normalizeVector(subtractVectors(entry, target));
  const right = normalizeVector(computeCrossProduct(Math.abs(backward[2]) < 0.9 ? [0, 0, 1] : [0, -1, 0], backward));
  const up = computeCrossProduct(backward, right);
  return [
    { title: "in line 1", axes: [right, backward, scaleVector(up, -1)] },
    { title: "tool's view", axes: [right, up, backward] },
    { title: "in line 2", axes: [scaleVector(backward, -1), up, right] },
  ];
}

export class SliceView extends AnatomyView {
  route = "slice";
  currentMs = 0; // when the displayed slice last passed through the focus

  onFit() {
    if (!this.viewer.scene) return;
    const [lower, upper] = this.viewer.scene.bounds_mm;
    this.center = computeMidpoint(lower, upper);
    this.extentMm = 1.08 * Math.max(...subtractVectors(upper, lower));
    this.zoom = 1;
  }

  onPan(deltaPx) {
    this.viewer.stopFollowing();
    super.onPan(deltaPx);
  }

  onScroll(stepCount) {
    if (!this.viewer.scene) return;
    const sign = Math.sign(this.axes[2].reduce((sum, value) => sum + value)); // up is superior, posterior or left
    this.viewer.moveFocus(addScaledVector(this.viewer.focus, (sign || 1) * stepCount * this.viewer.scene.step_mm, this.axes[2]));
  }

  onEnter() {
    if (this.frame) this.viewer.selectPosition(this.viewer.focus);
  }

  onDrag({ start, point, deltaPx, button, isShifted, isFirst }) {
    const { viewer } = this;
    if (!this.frame) return;
    const mode = button === 2 ? "window" : button === 1 || isShifted ? "move" : viewer.mode;
    if (mode === "move") this.onPan(deltaPx);
    else if (mode === "scroll") this.onScroll(-deltaPx[1] / DRAG_PX_PER_STEP);
    else if (mode === "window") viewer.adjustWindow(deltaPx);
    else viewer.rulerPositions = [isFirst ? this.findPosition(start) : viewer.rulerPositions[0], this.findPosition(point)];
  }

  // Centers the view on `position` if that is near an edge or outside.
  revealPosition(position) {
    this.measureSize();
    const [x, y] = this.projectPosition(position, this.axes);
    if (Math.max(Math.abs(x) / this.widthPx, Math.abs(y) / this.heightPx) > CENTRAL_FRACTION / 2) this.center = position;
  }

  // Returns the distance of `position` from the displayed slice.
  computeDepthMm(position) {
    return computeDotProduct(subtractVectors(position, this.frame.center), this.frame.axes[2]);
  }

  isInPlane(position) {
    return Math.abs(this.computeDepthMm(position)) < MAX_MARKER_DEPTH_MM;
  }

  findPosition(point) {
    const position = this.unprojectPoint(point);
    return addScaledVector(position, -this.computeDepthMm(position), this.frame.axes[2]);
  }

  renderView(staleReason, overlay) {
    const { focus, intensityWindow } = this.viewer;
    const normal = this.axes[2];
    const offsetMm = DEPTH_RESOLUTION_MM * Math.round(computeDotProduct(focus, normal) / DEPTH_RESOLUTION_MM);
    const center = addScaledVector(this.center, offsetMm - computeDotProduct(this.center, normal), normal);
    this.loadFrame(center, MAX_IMAGE_SIDE_PX, { window: intensityWindow });

    const nowMs = performance.now();
    const isNewFrame = this.frame !== this.drawnFrame;
    if (!this.frame || isNewFrame || Math.abs(this.computeDepthMm(focus)) <= MAX_LAG_MM) this.currentMs = nowMs;
    this.drawnFrame = this.frame;
    this.drawView(staleReason || (nowMs - this.currentMs > MAX_LAG_MS ? "Slice not current" : ""), overlay);
    // The displayed plane's offset along its normal, for tests and for measuring the latency.
    if (isNewFrame && this.frame) this.canvas.dataset.offsetMm = computeDotProduct(this.frame.center, this.frame.axes[2]).toFixed(2);
  }
}
