// The view in which the user draws the area to scan, and which then shows the growing mosaic.

import { downloadImage, state } from "./api.js";
import { sendCommand } from "./commands.js";
import { $, setVisible, showResponse, updateElement } from "./dom.js";
import { isRobotArmed } from "./health.js";
import { ImageView } from "./image_view.js";
import { requestRender } from "./scheduler.js";
import { clampValue } from "./vectors.js";

const DRAWING_EXTENT_MM = 4; // across the view, unless the area is larger
const SIZE_STEP_MM = 0.05;
const MAX_SIZE_MM = 20;
const sizeInputs = [$("#scan-width"), $("#scan-height")];
const preview = { image: null, key: null, isLoading: false };
let isDrawing = true;
let shownScanCount = null;

const getSizeMm = () => sizeInputs.map((input) => input.valueAsNumber || 0);

class AreaView extends ImageView {
  // The controller scans a rectangle that is centered on the tip, so the dragged point is one of its corners.
  onDrag(drag) {
    if (!isDrawing) return super.onDrag(drag);
    sizeInputs.forEach((input, axis) => {
      const sizeMm = SIZE_STEP_MM * Math.round((2 * Math.abs(drag.point[axis])) / this.pxPerMm / SIZE_STEP_MM);
      input.value = clampValue(sizeMm, SIZE_STEP_MM, MAX_SIZE_MM).toFixed(2);
    });
  }

  renderArea() {
    this.measureSize();
    const sizeMm = getSizeMm();
    const fieldRadiusMm = state.controller?.field_radius_mm;
    const extentMm = Math.max(DRAWING_EXTENT_MM, 1.3 * Math.max(...sizeMm));
    if (!this.isDragging) this.pxPerMm = (this.zoom * Math.min(this.widthPx, this.heightPx)) / extentMm;
    if (!this.beginDrawing("", [sizeMm, fieldRadiusMm, this.pxPerMm])) return;
    const [x, y] = sizeMm.map((lengthMm) => (lengthMm * this.pxPerMm) / 2);
    if (fieldRadiusMm) this.drawCircle([0, 0], fieldRadiusMm * this.pxPerMm, "#4a5563");
    this.drawPolyline([[-x, -y], [x, -y], [x, y], [-x, y], [-x, -y]], "#4dd8ff", 2);
    this.drawCircle([x, y], 7, "#4dd8ff");
    this.drawText([0, -y - 14], `${sizeMm.join(" × ")} mm`, "#4dd8ff");
    this.drawTitle("Drag to draw the area");
    this.drawScaleBar(this.pxPerMm);
  }
}

const view = new AreaView($("#scan-area"));

async function loadPreview() {
  const key = state.created_s.mosaic_preview;
  if (key === undefined || key === preview.key || preview.isLoading) return;
  Object.assign(preview, { key, isLoading: true });
  const image = await downloadImage("mosaic_preview").catch(() => null);
  preview.image?.close();
  Object.assign(preview, { image, loadedKey: key, isLoading: false });
  requestRender();
}

function setDrawing(isEnabled) {
  isDrawing = isEnabled;
  view.onFit();
}

$("#draw-area").onclick = () => setDrawing(true);
for (const input of sizeInputs) input.oninput = () => setDrawing(true);
$("#scan").onclick = () => {
  const [widthMm, heightMm] = getSizeMm();
  if (!(Math.min(widthMm, heightMm) > 0)) return showResponse({ message: "Set a width and a height above 0 mm." });
  const question = `Move the probe over ${widthMm} × ${heightMm} mm of tissue around its tip?`;
  sendCommand("scan", { width_mm: widthMm, height_mm: heightMm }, [question, "Start the scan"]);
};

export function renderScanArea() {
  const { mosaic, operation } = state;
  if (mosaic?.state === "building" && mosaic.scan_count !== shownScanCount) {
    shownScanCount = mosaic.scan_count;
    // The latched preview may still be that of the previous scan.
    Object.assign(preview, { image: null, key: state.created_s.mosaic_preview });
    setDrawing(false);
  }
  updateElement("#scan", { disabled: !isRobotArmed() || Boolean(operation?.is_running) });
  setVisible("#draw-area", !isDrawing && mosaic.state !== "building");
  if (isDrawing) return view.renderArea();
  loadPreview();
  const title = `mosaic, ${mosaic.state}: ${mosaic.placed_count} frames`;
  const staleReason = mosaic.state === "failed" ? "No mosaic was saved" : preview.image ? "" : "Waiting for frames";
  if (view.renderImage(staleReason, preview.image, [preview.loadedKey, title])) view.drawTitle(title);
}
