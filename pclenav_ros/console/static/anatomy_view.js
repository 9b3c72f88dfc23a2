// An image of the anatomy that the server renders, with overlays. Positions are LPS millimeters.
// `axes` are the unit vectors of the image's right, the image's up, and the direction toward the viewer.

import { downloadImage } from "./api.js";
import { CanvasView } from "./canvas.js";
import { formatMm } from "./dom.js";
import { bindGestures } from "./gestures.js";
import { drawLabels, findPin } from "./labels.js";
import { requestRender } from "./scheduler.js";
import { addScaledVector, clampValue, computeDistance, computeDotProduct, computeMidpoint, subtractVectors } from "./vectors.js";

const RETRY_DELAY_MS = 500;
const TITLE_WIDTH_PX = 100;
const MIN_ZOOM = 0.5;
const MAX_ZOOM = 30;

// Returns the letters of the anatomical directions of a unit vector, the main one first.
function describeDirection(vector) {
  const axes = [0, 1, 2].filter((axis) => Math.abs(vector[axis]) > 0.35).sort((a, b) => Math.abs(vector[b]) - Math.abs(vector[a]));
  return axes.map((axis) => ["RL", "AP", "IS"][axis][Number(vector[axis] > 0)]).join("");
}

// A subclass provides `route`, `axes`, `title`, onFit, getQuery, isInPlane and findPosition.
export class AnatomyView extends CanvasView {
  frame = null; // the displayed image, with the camera and the query that it was rendered for
  labeledMarkers = [];

  constructor(container, viewer) {
    super(container);
    this.viewer = viewer;
    bindGestures(this);
  }

  get pxPerMm() {
    return (this.zoom * Math.min(this.widthPx, this.heightPx)) / this.extentMm;
  }

  // Overlays use the displayed image's axes, so they agree with it while the next image loads.
  projectPosition(position, axes = this.frame?.axes ?? this.axes) {
    const offset = subtractVectors(position, this.center);
    return [this.pxPerMm * computeDotProduct(offset, axes[0]), -this.pxPerMm * computeDotProduct(offset, axes[1])];
  }

  unprojectPoint([x, y], axes = this.frame?.axes ?? this.axes) {
    return addScaledVector(addScaledVector(this.center, x / this.pxPerMm, axes[0]), -y / this.pxPerMm, axes[1]);
  }

  onPan([x, y]) {
    if (this.center) this.center = this.unprojectPoint([-x, -y], this.axes);
  }

  // Keeps the position under `point` in place; by default, that of the crosshair.
  onZoom(factor, point) {
    if (!this.center) return;
    const fixedPoint = point ?? this.projectPosition(this.viewer.focus, this.axes);
    const fixedPosition = this.unprojectPoint(fixedPoint, this.axes);
    this.zoom = clampValue(this.zoom * factor, MIN_ZOOM, MAX_ZOOM);
    this.center = addScaledVector(this.center, 1, subtractVectors(fixedPosition, this.unprojectPoint(fixedPoint, this.axes)));
  }

  async onTap(point) {
    if (!this.frame) return;
    const pin = this.viewer.mode === "ruler" ? null : findPin(this.labeledMarkers, point);
    if (pin) return pin.onOpen();
    const position = await this.findPosition(point);
    if (position) this.viewer.selectPosition(position);
  }

  // At most one request is in flight. An image of another scene is never shown.
  async loadFrame(center, maxSidePx, extraQuery) {
    const { axes, viewer } = this;
    const scale = Math.min(devicePixelRatio, maxSidePx / Math.max(this.widthPx, this.heightPx));
    const widthMm = this.widthPx / this.pxPerMm;
    const sizePx = [this.widthPx, this.heightPx].map((length) => Math.max(1, Math.round(length * scale)));
    const cameraQuery = { center_mm: center.map((value) => value.toFixed(3)), axes, width_mm: widthMm, size_px: sizePx };
    const query = { source: viewer.source, scene_id: viewer.scene.id, revision: viewer.revision, ...cameraQuery, ...extraQuery };
    const queryKey = JSON.stringify(query);
    if (this.isLoading || queryKey === this.frame?.queryKey) return;
    this.isLoading = true;
    try {
      const image = await downloadImage(this.route, query);
      this.frame?.image.close();
      this.frame = query.scene_id === viewer.scene?.id ? { image, center, axes, widthMm, queryKey } : null;
      this.isLoading = false;
      requestRender();
    } catch {
      setTimeout(() => (this.isLoading = false), RETRY_DELAY_MS);
    }
  }

  // `overlay` has `markers` { position, color, radiusPx, label, ringRadiusMm, hasCrosshair, onOpen },
  // `dotSets` { positions, color, radiusPx }, and `lines` { positions, color, widthPx, isProjected }.
  drawView(staleReason, overlay) {
    const { frame, viewer } = this;
    const content = [frame?.queryKey, this.center, this.zoom, this.title, overlay, viewer.rulerPositions];
    if (!this.beginDrawing(staleReason || (frame ? "" : "Loading"), content) || !frame) return;
    this.drawImage(frame.image, this.projectPosition(frame.center), frame.widthMm * this.pxPerMm);
    for (const line of overlay.lines ?? []) this.drawLine(line);
    for (const { positions, color, radiusPx } of overlay.dotSets ?? []) {
      for (const position of positions) if (this.isInPlane(position)) this.drawCircle(this.projectPosition(position), radiusPx, color);
    }
    const markers = overlay.markers
      .filter((marker) => marker.hasCrosshair || this.isInPlane(marker.position))
      .map((marker) => ({ ...marker, point: this.projectPosition(marker.position) }));
    this.labeledMarkers = drawLabels(this, markers);
    for (const marker of markers) this.drawMarker(marker);
    this.drawRuler(viewer.rulerPositions);
    this.drawOrientation(frame.axes);
    this.drawScaleBar(this.pxPerMm);
  }

  // A line is solid if it lies in the view's plane, and dashed if it is only projected onto it.
  drawLine({ positions, color, widthPx, isProjected }) {
    const points = positions.map((position) => this.projectPosition(position));
    if (positions.every((position) => this.isInPlane(position))) this.drawPolyline(points, color, widthPx);
    else if (isProjected) this.drawPolyline(points, color, 1.5, [5, 5]);
  }

  drawMarker({ point, color, radiusPx, ringRadiusMm, hasCrosshair }) {
    if (hasCrosshair) this.drawCrosshair(point, color);
    if (ringRadiusMm) this.drawCircle(point, ringRadiusMm * this.pxPerMm, color, 1.5);
    if (radiusPx > 3) this.drawCircle(point, radiusPx + 1, "#000");
    this.drawCircle(point, radiusPx, color);
  }

  drawRuler(positions) {
    const points = positions.map((position) => this.projectPosition(position));
    if (!positions.some((position) => this.isInPlane(position))) return;
    this.drawLine({ positions, color: "#fff", widthPx: 2, isProjected: true });
    for (const point of points) this.drawMarker({ point, color: "#fff", radiusPx: 4 });
    if (points.length < 2) return;
    const [x, y] = computeMidpoint(...points);
    this.drawText([x, y - 14], formatMm(computeDistance(...positions)), "#fff", 15);
  }

  drawOrientation([right, up]) {
    this.drawTitle(this.title);
    this.drawSideLabels(describeDirection(right.map((value) => -value)), describeDirection(right), 18);
    const x = Math.max(0, TITLE_WIDTH_PX - this.widthPx / 2);
    this.drawText([x, 14 - this.heightPx / 2], describeDirection(up), "#ffd166", 15);
  }
}
