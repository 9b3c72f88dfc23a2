// The procedure's biopsies and mosaics: their pins, their list, and the dialog that shows one.

import { downloadImage, state } from "./api.js";
import { openDialog } from "./dialogs.js";
import { $, formatMm, formatPosition, renderList, setText, stripErrorCode } from "./dom.js";
import { ZOOM_STEP } from "./gestures.js";
import { ImageView } from "./image_view.js";
import { COLORS } from "./overlays.js";
import { requestRender } from "./scheduler.js";

const view = new ImageView($("#record-image"));
let openedRecord = null; // { key, image, error }

const listRecords = () => [...state.biopsies, ...state.mosaics].sort((a, b) => a.time_s - b.time_s);
const isMosaic = (record) => record.event === "mosaic";
const getKey = (record) => `${isMosaic(record) ? "M" : ""}${record.number}`;
const describeAccuracy = (record) => (record.unverified ? "UNVERIFIED" : `within ${formatMm(record.error_bound_mm)}`);

async function openRecord(record) {
  openedRecord?.image?.close();
  const request = { key: getKey(record), procedure: state.procedure };
  openedRecord = request;
  view.onFit();
  openDialog("#record");
  try {
    request.image = await downloadImage(record.event, { procedure: state.procedure, number: record.number });
  } catch {
    request.error = "The image cannot be loaded";
  }
  requestRender();
}

function describeContents({ summary, tilt }) {
  if (!summary && (!tilt.valid || tilt.tilt_x_deg === null)) return "Tilt unknown.";
  if (!summary) return `Tilt ${Math.hypot(tilt.tilt_x_deg, tilt.tilt_y_deg).toFixed(1)}°.`;
  const areaText = summary.area_mm2 ? `, ${summary.area_mm2.toFixed(2)} mm²` : "";
  const faultText = summary.fault && ` The scan ended early: ${stripErrorCode(summary.fault)}`;
  return `${summary.placed_count} of ${summary.frame_count} frames${areaText}.${faultText}`;
}

function describePosition(record) {
  if (!record.position_mm) return `No position. ${stripErrorCode(record.reason)}`;
  return `At LPS ${formatPosition(record.position_mm)}, ${describeAccuracy(record)}${record.unverified && `: ${record.unverified}`}.`;
}

export const makePins = () =>
  listRecords()
    .filter((record) => record.position_mm)
    .map((record) => ({
      position: record.position_mm,
      label: `${getKey(record)}${record.unverified && " unverified"}`,
      color: COLORS.pin,
      radiusPx: 4,
      onOpen: () => openRecord(record),
    }));

export function renderRecordList(selector) {
  const makeRow = (record) => [
    { text: `${getKey(record)}. ${isMosaic(record) ? "Mosaic" : record.label || "No label"}`, onClick: () => openRecord(record) },
    record.position_mm ? describeAccuracy(record) : "no position",
  ];
  renderList(selector, listRecords().toReversed().map(makeRow));
}

export function renderRecordDialog() {
  if (!$("#record").open || openedRecord.procedure !== state.procedure) return;
  const record = listRecords().find((item) => getKey(item) === openedRecord.key);
  if (!record) return;
  const { key, image, error } = openedRecord;
  setText("#record h1", isMosaic(record) ? `Mosaic ${record.number}` : `Biopsy ${record.number} ${record.label}`.trim());
  const savedTime = new Date(1000 * record.time_s).toLocaleTimeString();
  setText("#record .details", `Saved at ${savedTime}, not live. ${describeContents(record)} ${describePosition(record)}`);
  const widthMm = record.summary && (record.summary.width_px * record.summary.pixel_size_um) / 1000;
  view.renderImage(image ? "" : (error ?? "Loading"), image, key, widthMm);
}

$("#record-zoom-in").onclick = () => view.onZoom(ZOOM_STEP);
$("#record-zoom-out").onclick = () => view.onZoom(1 / ZOOM_STEP);
