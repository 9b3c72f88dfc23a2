// The present tilt as a polar plot, and the tilt and the gap over time.

import { getAgeS, isTopicFresh, state } from "./api.js";
import { CanvasView } from "./canvas.js";
import { $, setText } from "./dom.js";

const WORKING_RANGE_DEG = 1.5;
const RINGS_DEG = [WORKING_RANGE_DEG, 5, 10];
const HISTORY_S = 60;
const MAX_SAMPLE_INTERVAL_S = 1; // the curve has a break at a longer one
const AXIS_WIDTH_PX = 62;
const GRID_COLOR = "#66717e";
const LABEL_COLOR = "#c9d2dc";
const polarView = new CanvasView($("#tilt-plot"));
const historyView = new CanvasView($("#tilt-history"));
const samples = []; // { timeS, tiltDeg, gapUm }, with times on the server's clock

const getLiveTilt = () => (isTopicFresh("tilt") && isTopicFresh("image") ? state.tilt : null);
const computeTiltDeg = (tilt) => Math.hypot(tilt.tilt_x_deg, tilt.tilt_y_deg);

// Runs on every tab, so that the history has no gaps.
export function recordTiltSample() {
  const tilt = getLiveTilt();
  const timeS = state.created_s.tilt;
  if (tilt?.valid && timeS !== samples.at(-1)?.timeS) samples.push({ timeS, tiltDeg: computeTiltDeg(tilt), gapUm: tilt.gap_um });
  while (samples.length && getAgeS(samples[0].timeS) > HISTORY_S) samples.shift();
}

function drawPolarPlot(tilt) {
  const view = polarView;
  if (!view.beginDrawing(tilt ? (tilt.valid ? "" : "No tilt in this frame") : "Not live", tilt)) return;
  // The square-root scale enlarges the working range.
  const computeRadiusPx = (tiltDeg) => 0.42 * Math.min(view.widthPx, view.heightPx) * Math.sqrt(Math.min(tiltDeg, 12) / 10);
  view.drawCircle([0, 0], computeRadiusPx(WORKING_RANGE_DEG), "#14532d");
  for (const ringDeg of RINGS_DEG) {
    view.drawCircle([0, 0], computeRadiusPx(ringDeg), GRID_COLOR, 1);
    view.drawText([0, -computeRadiusPx(ringDeg)], `${ringDeg}°`, LABEL_COLOR, 12);
  }
  view.drawSideLabels("left", "right", 12);
  view.drawTitle("tilt");
  if (!tilt?.valid) return;
  const tiltDeg = computeTiltDeg(tilt);
  const scale = computeRadiusPx(tiltDeg) / (tiltDeg || 1);
  view.drawCircle([scale * tilt.tilt_x_deg, scale * tilt.tilt_y_deg], 9, tiltDeg <= WORKING_RANGE_DEG ? "#4ade80" : "#ffb020");
}

// Draws one series into the band of the view that starts at `top`. Its axis ends at a multiple of `step`.
function drawSeries({ key, title, unit, step, color, limit }, top, heightPx) {
  const view = historyView;
  const left = AXIS_WIDTH_PX - view.widthPx / 2;
  const right = view.widthPx / 2 - 12;
  const knownSamples = samples.filter((sample) => sample[key] !== null);
  const maxValue = step * Math.max(1, Math.ceil(Math.max(...knownSamples.map((sample) => sample[key])) / step));
  const computeY = (value) => top + heightPx * (1 - Math.max(0, value) / maxValue);
  if (limit) {
    view.context.fillStyle = "#14532d";
    view.context.fillRect(left, computeY(limit), right - left, computeY(0) - computeY(limit));
  }
  for (const value of [0, maxValue]) {
    view.drawPolyline([[left, computeY(value)], [right, computeY(value)]], GRID_COLOR);
    view.drawText([left - 5, computeY(value)], `${value}${unit}`, LABEL_COLOR, 12, "right");
  }
  view.drawText([left - 5, top + heightPx / 2], title, color, 13, "right");
  const curves = [];
  knownSamples.forEach((sample, index) => {
    if (!(sample.timeS - knownSamples[index - 1]?.timeS < MAX_SAMPLE_INTERVAL_S)) curves.push([]);
    curves.at(-1).push([right - ((right - left) * getAgeS(sample.timeS)) / HISTORY_S, computeY(sample[key])]);
  });
  for (const curve of curves) view.drawPolyline(curve, color, 1.5);
}

function drawHistory() {
  const view = historyView;
  if (!view.beginDrawing("", Math.floor(performance.now() / 250))) return;
  const bandPx = (view.heightPx - 66) / 2;
  drawSeries({ key: "tiltDeg", title: "tilt", unit: "°", step: 3, color: "#ffb020", limit: WORKING_RANGE_DEG }, 14 - view.heightPx / 2, bandPx);
  drawSeries({ key: "gapUm", title: "gap", unit: " µm", step: 50, color: "#4dd8ff" }, 40 + bandPx - view.heightPx / 2, bandPx);
  view.drawText([AXIS_WIDTH_PX - view.widthPx / 2, view.heightPx / 2 - 12], `${HISTORY_S} s ago`, LABEL_COLOR, 12, "left");
  view.drawText([view.widthPx / 2 - 12, view.heightPx / 2 - 12], "now", LABEL_COLOR, 12, "right");
  view.canvas.dataset.sampleCount = samples.length;
}

export function renderTiltPlots() {
  const tilt = getLiveTilt();
  setText("#tilt", tilt?.valid ? `${computeTiltDeg(tilt).toFixed(1)}°` : "–");
  setText("#gap", tilt?.valid && tilt.gap_um !== null ? `${tilt.gap_um.toFixed(0)} µm` : "–");
  for (const view of [polarView, historyView]) view.measureSize();
  drawPolarPlot(tilt);
  drawHistory();
}
