// Three slices through one focus, a 3-D view and their toolbar. Nothing here edits the plan.

import { $, formatMm, formatPosition, renderOptions, setInputValue, setText, setVisible, updateElement } from "./dom.js";
import { ZOOM_STEP } from "./gestures.js";
import { requestRender } from "./scheduler.js";
import { SkinView } from "./skin_view.js";
import { ORTHOGONAL_PLANES, SliceView } from "./slice_view.js";
import { clampValue, computeDistance, computeMidpoint } from "./vectors.js";

const WINDOW_FRACTION_PER_PX = 0.005;
const MIN_WINDOW_WIDTH = 1e-3;
const FOCUS_MARGIN_MM = 50; // around the skin's bounding box

export class Viewer {
  scene = null;
  mode = "move"; // the function of a drag
  rulerPositions = [];
  isFollowing = false;
  onSelect = () => {};

  // `source` is "case" or "plan". A viewer that `canFollow` shows the slices through the tip until the user leaves it.
  constructor(tabName, source, canFollow = false) {
    Object.assign(this, { source, canFollow, root: $(`#${tabName} .viewer`) });
    this.root.append($("#viewer-template").content.cloneNode(true));
    const containers = [...this.root.querySelectorAll(".view")];
    for (const container of containers) container.id = `${tabName}-${container.dataset.name}`;
    this.skinView = new SkinView(containers.pop(), this);
    this.sliceViews = containers.map((container) => new SliceView(container, this));
    this.views = [...this.sliceViews, this.skinView];
    this.controls = Object.fromEntries([...this.root.querySelectorAll("[data-control]")].map((item) => [item.dataset.control, item]));
    this.modeButtons = [...this.root.querySelectorAll("[data-mode]")];
    this.setPlanes(ORTHOGONAL_PLANES);
    this.bindToolbar();
  }

  bindToolbar() {
    const { controls } = this;
    for (const button of this.modeButtons) button.onclick = () => Object.assign(this, { mode: button.dataset.mode, rulerPositions: [] });
    controls.zoomIn.onclick = () => this.views.forEach((view) => view.onZoom(ZOOM_STEP));
    controls.zoomOut.onclick = () => this.views.forEach((view) => view.onZoom(1 / ZOOM_STEP));
    controls.fit.onclick = () => this.views.forEach((view) => view.onFit());
    controls.follow.onclick = () => (this.isFollowing = true);
    controls.preset.onchange = () => (this.intensityWindow = this.scene.windows[controls.preset.value] ?? this.intensityWindow);
    controls.level.onchange = controls.width.onchange = () => {
      const [level, width] = [controls.level.valueAsNumber, controls.width.valueAsNumber];
      if (Number.isFinite(level) && width > 0) this.intensityWindow = [level, width];
    };
  }

  setPlanes(planes) {
    this.sliceViews.forEach((view, index) => Object.assign(view, planes[index]));
  }

  // A case with other targets has a new scene on the same head, and then the view stays as it is.
  setScene(scene) {
    const isSameHead = this.boundsKey === JSON.stringify(scene?.bounds_mm);
    this.scene = scene;
    for (const view of this.views) view.frame = null;
    if (!scene || isSameHead) return;
    this.boundsKey = JSON.stringify(scene.bounds_mm);
    this.focus = computeMidpoint(...scene.bounds_mm);
    this.intensityWindow = Object.values(scene.windows)[0] ?? [0, 1];
    this.rulerPositions = [];
    this.isFollowing = this.canFollow;
    for (const view of this.views) view.onFit();
  }

  stopFollowing() {
    this.isFollowing = false;
  }

  moveFocus(position) {
    const [lower, upper] = this.scene.bounds_mm;
    this.focus = position.map((value, axis) => clampValue(value, lower[axis] - FOCUS_MARGIN_MM, upper[axis] + FOCUS_MARGIN_MM));
    this.stopFollowing();
    requestRender();
  }

  jumpToPosition(position) {
    if (!this.scene) return;
    this.focus = position;
    this.stopFollowing();
    for (const view of this.sliceViews) view.revealPosition(position);
  }

  // Handles a tap on the anatomy.
  selectPosition(position) {
    if (this.mode === "ruler") this.rulerPositions = [...(this.rulerPositions.length === 1 ? this.rulerPositions : []), position];
    else {
      this.moveFocus(position);
      this.onSelect(position);
    }
    requestRender();
  }

  adjustWindow([x, y]) {
    const [level, width] = this.intensityWindow;
    const newWidth = Math.max(MIN_WINDOW_WIDTH, width * Math.exp(x * WINDOW_FRACTION_PER_PX));
    this.intensityWindow = [level + y * width * WINDOW_FRACTION_PER_PX, newWidth];
  }

  renderToolbar() {
    const { controls, scene, rulerPositions } = this;
    for (const button of this.modeButtons) updateElement(button, { ariaPressed: String(button.dataset.mode === this.mode) });
    const presetNames = Object.keys(scene.windows);
    const presetName = presetNames.find((name) => String(scene.windows[name]) === String(this.intensityWindow)) ?? "Custom";
    renderOptions(controls.preset, [...presetNames, "Custom"].map((name) => [name, name]), presetName);
    [controls.level, controls.width].forEach((input, index) => setInputValue(input, Number(this.intensityWindow[index].toPrecision(4))));
    for (const control of [controls.preset, controls.level, controls.width]) updateElement(control, { disabled: !presetNames.length });
    const rulerText = rulerPositions.length === 2 ? ` · ruler ${formatMm(computeDistance(...rulerPositions))}` : "";
    setText(controls.position, `LPS ${formatPosition(this.focus)} mm${rulerText}`);
    const isDetached = this.canFollow && !this.isFollowing;
    setVisible(controls.follow, isDetached);
    this.root.classList.toggle("detached", isDetached);
  }

  // `tipPosition` is null while `staleReason` says why. A new `revision` reloads the images.
  renderViewer({ scene = null, revision = 0, overlay, tipPosition, staleReason = "", boundKey, emptyText }) {
    if (scene?.id !== this.scene?.id) this.setScene(scene);
    this.revision = revision;
    for (const view of this.views) view.measureSize();
    if (!scene) return this.views.forEach((view) => view.beginDrawing(emptyText));
    if (this.isFollowing && tipPosition) {
      this.focus = tipPosition;
      for (const view of this.sliceViews) view.revealPosition(tipPosition);
    }
    const crosshair = { position: this.focus, radiusPx: 0, hasCrosshair: true, styleIn3d: { hasCrosshair: false } };
    const markers = this.isFollowing ? overlay.markers : [{ ...crosshair, color: "#8fb8e8" }, ...overlay.markers];
    for (const view of this.sliceViews) view.renderView(this.isFollowing ? staleReason : "", { ...overlay, markers });
    this.skinView.renderView(staleReason, overlay, boundKey);
    this.renderToolbar();
  }
}
