// The Probe tab: the live image, the robot's state, and the progress and result of homing, commissioning and scans.

import { isConnected, isTopicFresh, state } from "./api.js";
import { $, formatDuration, formatPercent, renderList, setText, setVisible, stripErrorCode, updateElement } from "./dom.js";
import { describeRobotCause, describeRobotState, isRobotArmed } from "./health.js";
import { renderRecordList } from "./records.js";
import { renderScanArea } from "./scan_area.js";
import { renderTiltPlots } from "./tilt_plots.js";
import { VideoView } from "./video.js";

const OPERATION_TITLES = { home: "Homing", commission: "Commissioning", scan: "Scan" };
const videoView = new VideoView($("#probe-image"));

function describeOperation({ name, is_running: isRunning, success, message = "", step, elapsed }) {
  const title = OPERATION_TITLES[name];
  if (isRunning) return `${title}: ${step || (elapsed ? formatDuration(elapsed) : "starting")}`;
  return success ? `${title} succeeded.` : `${title} did not succeed. ${stripErrorCode(message)}`;
}

function makeCommissioningRows({ response, tip_error_mm: tipErrorMm, trial_errors_deg: trialErrorsDeg }) {
  const rows = tipErrorMm ? [["Tip error", `${Math.hypot(...tipErrorMm).toFixed(2)} mm`]] : [];
  if (trialErrorsDeg.length) rows.push(["Tilt after each trial", trialErrorsDeg.map((value) => `${value}°`).join(", ")]);
  if (!response) return rows;
  return [
    ...rows,
    ["Video delay", `${(1000 * response.video_delay_s).toFixed(0)} ms`],
    ["Depth of focus", `${response.depth_of_focus_um.toFixed(0)} µm`],
    ["Working gap", `${response.working_gap_um.toFixed(0)} µm`],
    ["Tilt gain", response.tilt_gain.toFixed(2)],
  ];
}

function makeScanRows({ covered_fraction: coveredFraction, in_range_fraction: inRangeFraction, duration }) {
  const rows = coveredFraction === undefined ? [] : [["Covered", formatPercent(coveredFraction)]];
  return duration ? [...rows, ["Frames in range", formatPercent(inRangeFraction)], ["Duration", formatDuration(duration)]] : rows;
}

function renderOperation(operation) {
  setVisible("#operation", operation);
  if (!operation) return;
  const { is_running: isRunning, progress, record, success } = operation;
  updateElement("#operation p", { textContent: describeOperation(operation), className: isRunning || success ? "" : "fault" });
  setVisible("#operation .row", isRunning);
  if (progress === null) $("#operation progress").removeAttribute("value");
  else updateElement("#operation progress", { value: progress });
  renderList("#operation ul", record ? makeCommissioningRows(record) : makeScanRows(operation));
  const usage = success ? "To use it, launch with commissioning:=" : "The record is ";
  setText("#operation .hint", record ? `${usage}${record.path}` : "");
}

export function renderTab() {
  const { robot, operation } = state;
  const isIdle = Boolean(isConnected() && robot && !robot.is_busy && !isRobotArmed() && !operation?.is_running);
  setText("#robot", describeRobotState());
  setText("#fault", describeRobotCause());
  updateElement('[data-command="home"]', { disabled: !isIdle });
  for (const command of ["arm", "commission"]) updateElement(`[data-command="${command}"]`, { disabled: !(isIdle && isTopicFresh("pose")) });
  renderOperation(operation);
  renderRecordList("#probe .records");
  renderScanArea();
  renderTiltPlots();
  videoView.renderVideo();
}
