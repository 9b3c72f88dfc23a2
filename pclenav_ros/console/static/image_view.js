// A microscope image or a mosaic, with zoom, pan and a scale bar.

import { CanvasView } from "./canvas.js";
import { bindGestures } from "./gestures.js";
import { addScaledVector, clampValue, scaleVector, subtractVectors } from "./vectors.js";

const MAX_ZOOM = 60;

export class ImageView extends CanvasView {
  constructor(container) {
    super(container);
    bindGestures(this);
    this.onFit();
  }

  onFit() {
    this.zoom = 1;
    this.offsetPx = [0, 0];
  }

  onTap() {}

  onDrag({ deltaPx }) {
    this.onPan(deltaPx);
  }

  // The image cannot leave the view.
  onPan(deltaPx) {
    const limitPx = ((this.zoom - 1) * Math.max(this.widthPx, this.heightPx)) / 2;
    this.offsetPx = addScaledVector(this.offsetPx, 1, deltaPx).map((value) => clampValue(value, -limitPx, limitPx));
  }

  onZoom(factor, point = [0, 0]) {
    const zoom = clampValue(this.zoom * factor, 1, MAX_ZOOM);
    this.offsetPx = addScaledVector(scaleVector(subtractVectors(this.offsetPx, point), zoom / this.zoom), 1, point);
    this.zoom = zoom;
    this.onPan([0, 0]);
  }

  // `imageKey` changes with `image`. `widthMm` is the image's width, if it is known. Returns whether it was drawn.
  renderImage(staleReason, image, imageKey, widthMm) {
    this.measureSize();
    if (!this.beginDrawing(staleReason, [imageKey, this.zoom, this.offsetPx]) || !image) return false;
    const widthPx = this.zoom * Math.min(this.widthPx, (this.heightPx * image.width) / image.height);
    this.drawImage(image, this.offsetPx, widthPx);
    if (widthMm) this.drawScaleBar(widthPx / widthMm);
    return true;
  }
}
