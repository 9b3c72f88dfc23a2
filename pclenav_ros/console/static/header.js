// The bar under the tabs' buttons: the most urgent alert, the tracked tools and the robot's state.

import { isConnected, isTopicFresh, state } from "./api.js";
import { formatName, renderList, updateElement } from "./dom.js";
import { describeRobotState, isRobotArmed, listSilentComponents } from "./health.js";
import { describeProximityWarning } from "./proximity.js";

// Returns the alert's text and its class.
function getAlert() {
  if (!location.hash) return ["Open the address that the console printed, with its token.", "danger"];
  if (!isConnected()) return ["No connection to the console. Nothing on this page is live.", "danger"];
  const silentTitles = listSilentComponents();
  const failures = [describeProximityWarning(), silentTitles.length && `Not responding: ${silentTitles.join(", ")}`];
  if (failures.some(Boolean)) return [failures.filter(Boolean).join(". "), "danger"];
  if (state.verification?.requested) return ["Verify the accuracy now: the reference marker may have moved.", "warning"];
  return [state.case?.name || "Research software, not a medical device", ""];
}

function makeToolChip([name, isVisible]) {
  if (!isTopicFresh("tracking")) return { text: `${formatName(name)} ?` };
  return { text: `${formatName(name)}${isVisible ? "" : " LOST"}`, className: isVisible ? "ok" : "danger" };
}

export function renderHeader() {
  const [textContent, className] = getAlert();
  updateElement("#alert", { textContent, className });
  const source = state.is_replay ? "REPLAY" : state.robot?.rig === "simulation" ? "SIMULATION" : "";
  const chips = [
    ...(source ? [{ text: source, className: "source" }] : []),
    ...(state.tracking?.tools ?? []).map(makeToolChip),
    ...(state.robot ? [{ text: describeRobotState(), className: isRobotArmed() ? "warning" : "" }] : []),
  ];
  renderList("#chips", chips.map((chip) => [chip]));
}
