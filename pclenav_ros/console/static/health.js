// Describes the state of the nodes, the robot and the verification in plain words.

import { getAgeS, isConnected, isTopicFresh, state } from "./api.js";
import { formatDuration, formatName } from "./dom.js";

const NODE_TITLES = {
  navigation: "Navigation",
  sim_microscope: "Microscope",
  frame_source: "Microscope",
  tilt_estimator: "Tilt estimator",
  pivot_controller: "Probe controller",
  smarpod_driver: "Robot driver",
  sim_surgeon: "Simulated surgeon",
  igtl_tracker: "Tracker",
};
export const dismissedNodes = new Set(); // silent nodes that the user has ended on purpose

export const getNodeTitle = (name) => NODE_TITLES[name] ?? formatName(name).replace(/^./, (letter) => letter.toUpperCase());
const hasTopicStopped = (key) => key in state.created_s && !isTopicFresh(key);
export const isRobotArmed = () => state.robot?.state === "ENABLED";

// Returns the titles of the components that ran earlier and are silent now.
export function listSilentComponents() {
  for (const node of state.nodes) if (!node.is_silent) dismissedNodes.delete(node.name);
  const titles = new Set(state.nodes.filter((node) => node.is_silent).map((node) => getNodeTitle(node.name)));
  if (hasTopicStopped("tracking")) titles.add(NODE_TITLES.navigation);
  if (hasTopicStopped("image")) titles.add(NODE_TITLES.frame_source);
  for (const name of dismissedNodes) titles.delete(getNodeTitle(name));
  return [...titles];
}

export function describeRobotState() {
  const { robot, controller, operation } = state;
  const isDriverSilent = state.nodes.some((node) => node.name === "smarpod_driver" && node.is_silent);
  if (!robot) return "No robot";
  if (!isConnected() || isDriverSilent) return "Robot state unknown";
  if (robot.is_busy) return "Homing";
  if (robot.state === "FAULT") return "Fault";
  if (!robot.is_homed) return "Not homed";
  if (!isTopicFresh("pose")) return "No pose from the robot";
  if (!isRobotArmed()) return robot.state === "PAUSED" ? "Paused" : "Stopped";
  if (operation?.is_running && operation.name === "commission") return "Commissioning";
  return controller && controller.state !== "disarmed" ? `Armed: ${controller.state}` : "Enabled";
}

// Returns why the robot has stopped, or the controller's warning. A present failure precedes an earlier cause.
export function describeRobotCause() {
  const { robot, controller, stop_cause: stopCause } = state;
  const silentTitles = listSilentComponents().filter((title) => title !== NODE_TITLES.navigation);
  if (!isConnected()) return "";
  if (silentTitles.length) return `Not responding: ${silentTitles.join(", ")}.`;
  const controllerCause = controller?.code && controller.code !== "disarmed" ? controller.message : "";
  return [stopCause, robot?.message].filter(Boolean).join(" ") || controllerCause;
}

export function describeVerification() {
  const { verification } = state;
  if (!verification || !isTopicFresh("tracking")) return "";
  if (verification.recording) return "Recording the verification stroke";
  if (!verification.passed) return "Not verified";
  const age = formatDuration(verification.age_s + getAgeS(state.created_s.verification));
  return `Verified ${age} ago${verification.requested ? ". Verify again now." : ""}`;
}
