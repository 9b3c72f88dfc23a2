// 2-D drawing. A point is [right, down] in CSS pixels from the center of the container.

const MAX_SCALE_BAR_FRACTION = 0.25; // of the view's width
const MAX_PIXEL_RATIO = 2;

export class CanvasView {
  constructor(container) {
    this.container = container;
    this.canvas = container.appendChild(document.createElement("canvas"));
    this.context = this.canvas.getContext("2d");
  }

  measureSize() {
    this.widthPx = this.container.clientWidth;
    this.heightPx = this.container.clientHeight;
  }

  // Clears the canvas and returns true, unless it shows `content` already. A `staleReason` dims the view.
  beginDrawing(staleReason, content) {
    const contentKey = JSON.stringify([staleReason, content, this.widthPx, this.heightPx]);
    if (contentKey === this.contentKey) return false;
    this.contentKey = contentKey;
    if (staleReason) this.container.dataset.stale = staleReason;
    else delete this.container.dataset.stale;
    const ratio = Math.min(devicePixelRatio, MAX_PIXEL_RATIO);
    const width = Math.round(this.widthPx * ratio);
    const height = Math.round(this.heightPx * ratio);
    if (width !== this.canvas.width || height !== this.canvas.height) Object.assign(this.canvas, { width, height });
    this.context.resetTransform();
    this.context.clearRect(0, 0, width, height);
    this.context.setTransform(ratio, 0, 0, ratio, width / 2, height / 2);
    return true;
  }

  drawImage(image, [x, y], widthPx) {
    const heightPx = (widthPx * image.height) / image.width;
    this.context.drawImage(image, x - widthPx / 2, y - heightPx / 2, widthPx, heightPx);
  }

  // A `lineWidth` of 0 fills the circle.
  drawCircle([x, y], radiusPx, color, lineWidth = 0) {
    const context = Object.assign(this.context, { fillStyle: color, strokeStyle: color, lineWidth });
    context.beginPath();
    context.arc(x, y, radiusPx, 0, 2 * Math.PI);
    if (lineWidth) context.stroke();
    else context.fill();
  }

  drawPolyline(points, color, lineWidth = 1, dashPattern = []) {
    const context = Object.assign(this.context, { strokeStyle: color, lineWidth, lineJoin: "round" });
    context.setLineDash(dashPattern);
    context.beginPath();
    for (const point of points) context.lineTo(...point);
    context.stroke();
    context.setLineDash([]);
  }

  drawCrosshair([x, y], color) {
    for (const sign of [-1, 1]) {
      this.drawPolyline([[x + 12 * sign, y], [x + this.widthPx * sign, y]], color);
      this.drawPolyline([[x, y + 12 * sign], [x, y + this.heightPx * sign]], color);
    }
  }

  drawText([x, y], text, color, fontSizePx = 13, textAlign = "center") {
    const context = Object.assign(this.context, { font: `bold ${fontSizePx}px system-ui`, textAlign, textBaseline: "middle" });
    Object.assign(context, { strokeStyle: "#000", lineJoin: "round", lineWidth: 3, fillStyle: color });
    context.strokeText(text, x, y);
    context.fillText(text, x, y);
  }

  drawTitle(text) {
    this.drawText([8 - this.widthPx / 2, 14 - this.heightPx / 2], text, "#c9d2dc", 13, "left");
  }

  drawSideLabels(left, right, fontSizePx) {
    this.drawText([8 - this.widthPx / 2, 0], left, "#ffd166", fontSizePx, "left");
    this.drawText([this.widthPx / 2 - 8, 0], right, "#ffd166", fontSizePx, "right");
  }

  drawScaleBar(pxPerMm) {
    const maxLengthMm = (MAX_SCALE_BAR_FRACTION * this.widthPx) / pxPerMm;
    const decadeMm = 10 ** Math.floor(Math.log10(maxLengthMm));
    const lengthMm = decadeMm * [5, 2, 1].find((factor) => factor * decadeMm <= maxLengthMm);
    const right = this.widthPx / 2 - 10;
    const y = this.heightPx / 2 - 10;
    const points = [[right - lengthMm * pxPerMm, y], [right, y]];
    this.drawPolyline(points, "#000", 5);
    this.drawPolyline(points, "#fff", 3);
    const text = lengthMm < 1 ? `${Math.round(1000 * lengthMm)} µm` : `${lengthMm} mm`;
    this.drawText([right, y - 12], text, "#fff", 12, "right");
    this.canvas.dataset.scaleBar = text;
  }
}
