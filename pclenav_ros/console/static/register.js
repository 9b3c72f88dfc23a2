// The Register tab: the next step, the captures, the error bound and the verification.

import { isTopicFresh, state } from "./api.js";
import { makeCommandHandler } from "./commands.js";
import { $, $$, formatMm, formatName, renderList, setText, setVisible, stripErrorCode, updateElement } from "./dom.js";
import { describeVerification } from "./health.js";
import { COLORS, makePointMarkers, makeVerificationOverlay } from "./overlays.js";
import { renderToolSelector } from "./tool_selector.js";
import { Viewer } from "./viewer.js";

const COMMANDS_BY_STATE = {
  landmarks: ["capture_landmark"],
  check: ["start_check", "check"],
  accept: ["accept"],
  navigate: ["start_check"],
};
const viewer = new Viewer("register", "case");

// Returns the commands whose buttons are shown. The navigation node validates each command itself.
function getAvailableCommands(registration) {
  if (!registration) return [];
  if (registration.calibrating) return ["finish_tip_calibration", "select_tool"];
  if (registration.resumable) return ["resume", "reset"];
  if (registration.tracing) return ["stop_trace"];
  if (state.verification?.recording) return ["stop_check", "check"];
  const landmarkCount = registration.landmark_names.length;
  return [
    ...(COMMANDS_BY_STATE[registration.state] ?? []),
    ...(landmarkCount >= 3 ? ["start_trace"] : []),
    ...(landmarkCount ? ["undo", "reset"] : []),
    "start_tip_calibration",
  ];
}

function makeCaptureRows({ landmark_names: landmarkNames, residuals_mm: residualsMm, strokes: strokeCount }) {
  const makeUndoButton = (text, name) => ({ text, label: `${text} ${formatName(name)}`, onClick: makeCommandHandler("undo", { name }) });
  const landmarkRows = landmarkNames.map((name, index) => [
    formatName(name),
    residualsMm.length ? `${formatMm(residualsMm[index])} off` : "",
    makeUndoButton("Redo", name),
  ]);
  const strokeNames = Array.from({ length: strokeCount }, (_, index) => `stroke ${index + 1}`);
  return [...landmarkRows, ...strokeNames.map((name) => [name, makeUndoButton("Undo", name)])];
}

function makeOverlay(registration) {
  const step = registration?.state;
  const isRecording = registration && state.verification?.recording;
  if (isRecording) return makeVerificationOverlay();
  const landmarks = state.case?.landmarks ?? [];
  const landmarkMarkers = makePointMarkers(landmarks, COLORS.landmark).map((marker, index) =>
    step === "landmarks" && landmarks[index].name === registration.next_point ? { ...marker, color: COLORS.tip, ringRadiusMm: 7 } : marker,
  );
  const { lines = [], markers = [] } = step === "check" || state.verification?.requested ? makeVerificationOverlay() : {};
  const dotSets = [
    { positions: step === "trace" ? registration.guidance_mm : [], color: COLORS.guidance, radiusPx: 3 },
    { positions: registration?.trace_mm ?? [], color: "#000", radiusPx: 2 },
  ];
  return { lines, dotSets, markers: [...markers, ...landmarkMarkers] };
}

export function renderTab() {
  const registration = isTopicFresh("tracking") ? state.registration : null;
  const commands = getAvailableCommands(registration);
  const boundsMm = registration?.bounds_mm ?? [];
  for (const button of $$("#register [data-command]")) setVisible(button, commands.includes(button.dataset.command));
  for (const step of $$("#steps li")) updateElement(step, { ariaCurrent: step.dataset.state === registration?.state ? "step" : null });
  $('#register [data-command="start_trace"]').classList.toggle("primary", registration?.state === "trace");
  setText("#instruction", registration?.instruction ?? "The navigation node is not running.");
  const reason = registration && (state.tracking.reason || registration.reason || state.verification?.reason);
  setText("#reason", stripErrorCode(reason || state.case_error || ""));
  setText("#bound", formatMm(boundsMm.length ? Math.max(...boundsMm) : null));
  setText("#register .verification", describeVerification());
  renderToolSelector("#register");
  renderList("#captures", registration ? makeCaptureRows(registration) : []);
  viewer.renderViewer({
    scene: state.case?.scene,
    overlay: makeOverlay(registration),
    staleReason: registration ? "" : "Not live",
    boundKey: boundsMm.length ? `${boundsMm[0].toFixed(2)},${boundsMm.at(-1).toFixed(2)}` : "none",
    emptyText: "No case",
  });
}
