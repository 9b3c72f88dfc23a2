// The Navigate tab: slices through the selected tool's tip, its distances, and the pins of biopsies and mosaics.

import { isTopicFresh, state } from "./api.js";
import { $, formatMm, formatName, renderList, renderOptions, setText, setVisible } from "./dom.js";
import { describeVerification } from "./health.js";
import { COLORS, formatColor, makeTargetMarkers, makeTrajectoryLines, makeTrajectoryMarkers, makeVerificationOverlay } from "./overlays.js";
import { describeDistance, isSoundBlocked, listTrackedTools, listWarnings } from "./proximity.js";
import { makePins, renderRecordList } from "./records.js";
import { ORTHOGONAL_PLANES, makeTrajectoryPlanes } from "./slice_view.js";
import { renderToolSelector } from "./tool_selector.js";
import { addScaledVector, computeDistance } from "./vectors.js";
import { VideoView } from "./video.js";
import { Viewer } from "./viewer.js";

const SHAFT_LENGTH_MM = 60;
const EMPTY_CASE = { targets: [], structures: [], trajectories: [] };
const viewer = new Viewer("navigate", "case", true);
const videoView = new VideoView($("#navigate-image"));
let viewedTrajectoryName = "";

$("#planes").onchange = (event) => (viewedTrajectoryName = event.target.value);

// Returns why the tip cannot be shown, or "".
function getStaleReason() {
  const { registration, tracking, tools } = state;
  if (!isTopicFresh("tracking")) return "Not live";
  if (registration?.state !== "navigate") return "Not registered";
  if (isTopicFresh("tip")) return "";
  const lostNames = tracking.tools
    .filter(([name, isVisible]) => !isVisible && [tools?.selected, "reference"].includes(name))
    .map(([name]) => formatName(name));
  return `Tip lost${lostNames.length ? `: ${lostNames.join(" and ")} out of view` : ""}`;
}

function makeOverlay(plan, tip, trackedTools) {
  const markers = [...makePins(), ...makeTargetMarkers(plan.targets), ...makeTrajectoryMarkers(plan.trajectories)];
  const lines = makeTrajectoryLines(plan.trajectories);
  let tipColor = COLORS.tip;
  for (const { tool, position_mm: position, bound_mm: boundMm, direction, structures } of trackedTools) {
    const isSelected = tool === state.tools?.selected;
    const color = structures.some((item) => item.is_warning) ? COLORS.warning : isSelected ? COLORS.tip : COLORS.otherTool;
    if (isSelected) tipColor = color;
    else markers.push({ position, color, radiusPx: 2, ringRadiusMm: boundMm, label: formatName(tool) });
    if (direction[0] === null) continue;
    lines.push({ positions: [position, addScaledVector(position, -SHAFT_LENGTH_MM, direction)], color, widthPx: 3, isProjected: true });
  }
  if (tip) markers.push({ position: tip.position_mm, color: tipColor, radiusPx: 1.5, ringRadiusMm: tip.bound_mm, hasCrosshair: viewer.isFollowing });
  if (!(state.verification?.recording || state.verification?.requested)) return { markers, lines };
  const verification = makeVerificationOverlay();
  return { ...verification, markers: [...verification.markers, ...markers], lines: [...verification.lines, ...lines] };
}

// A distance is a dash while the selected tool is not tracked.
function renderDistances(plan, tip, proximity) {
  const makeNameButton = (name, position, color) => ({ text: formatName(name), color, onClick: () => viewer.jumpToPosition(position) });
  const structureRows = plan.structures.map(({ name, position_mm: position, color }) => {
    const measured = proximity?.structures.find((item) => item.name === name);
    const distanceCell = { text: describeDistance(measured?.distance_mm), className: measured?.is_warning ? "danger" : "" };
    return [makeNameButton(name, position, formatColor(color)), distanceCell];
  });
  const trajectoryRows = plan.trajectories.map(({ name, target_mm: target }) => {
    const measured = proximity?.trajectories.find((item) => item.name === name);
    const angleText = measured?.angle_deg == null ? "" : `, ${measured.angle_deg.toFixed(0)}°`;
    const text = measured ? `${formatMm(measured.lateral_mm)} off${angleText}\n${formatMm(measured.remaining_mm)} to go` : "–";
    return [makeNameButton(name, target, COLORS.trajectory), text];
  });
  const targetRows = plan.targets.map(({ name, position_mm: position }) => [
    makeNameButton(name, position, COLORS.target),
    formatMm(tip && computeDistance(tip.position_mm, position)),
  ]);
  renderList("#distances", [...structureRows, ...trajectoryRows, ...targetRows]);
}

function renderControls(plan) {
  const isNavigating = isTopicFresh("tracking") && state.registration?.state === "navigate";
  const isRecording = Boolean(state.verification?.recording);
  setText("#navigate .verification", describeVerification());
  setVisible('#navigate [data-command="start_check"]', isNavigating && !isRecording);
  setVisible('#navigate [data-command="stop_check"]', isNavigating && isRecording);
  setVisible("#sound-row", plan.structures.length);
  setVisible("#sound-blocked", isSoundBlocked());
  renderToolSelector("#navigate");

  const trajectory = plan.trajectories.find(({ name }) => name === viewedTrajectoryName);
  const trajectoryOptions = plan.trajectories.map(({ name }) => [name, `Along ${formatName(name)}`]);
  renderOptions($("#planes"), [["", "Axial, coronal, sagittal"], ...trajectoryOptions], trajectory?.name ?? "");
  setVisible("#planes-row", trajectoryOptions.length);
  viewer.setPlanes(trajectory ? makeTrajectoryPlanes(trajectory) : ORTHOGONAL_PLANES);

  const { names = [], errors_mm: errorsMm = [], rms_mm: rmsMm } = state.target_errors ?? {};
  const touchRows = names.map((name, index) => [formatName(name), formatMm(errorsMm[index])]);
  renderList("#target-errors", names.length ? [...touchRows, ["RMS", formatMm(rmsMm)]] : []);
}

export function renderTab() {
  const plan = state.case ?? EMPTY_CASE;
  const staleReason = getStaleReason();
  const tip = staleReason ? null : state.tip;
  const trackedTools = listTrackedTools();
  setText("#tip-bound", formatMm(tip?.bound_mm));
  $("#navigate").classList.toggle("near-structure", listWarnings().length > 0);
  renderControls(plan);
  renderDistances(plan, tip, trackedTools.find(({ tool }) => tool === state.tools?.selected));
  renderRecordList("#navigate .records");
  const overlay = makeOverlay(plan, tip, trackedTools);
  viewer.renderViewer({ scene: plan.scene, overlay, tipPosition: tip?.position_mm, staleReason, emptyText: "No case" });
  videoView.renderVideo();
}
