// The Status tab: each node with its state, the rates of its inputs, and its last fault.

import { getAgeS, isConnected, isTopicFresh, state } from "./api.js";
import { formatDuration, formatName, renderList } from "./dom.js";
import { dismissedNodes, getNodeTitle } from "./health.js";

const describeInput = ({ topic, rate_hz: rateHz, dropped }) =>
  `${topic}: ${rateHz?.toFixed(0) ?? "–"} Hz${dropped ? `, ${dropped} dropped` : ""}`;

function makeNodeRow({ name, is_ok: isOk, is_silent: isSilent, state: nodeState, inputs, last_fault: fault }) {
  const isLive = isConnected() && !isSilent;
  const stateText = isLive ? nodeState.toLowerCase() : isSilent ? "not responding" : "unknown";
  const faultText = fault ? `${isLive && !isOk ? "Now" : `${formatDuration(getAgeS(fault.time_s))} ago`}: ${fault.text}` : "None";
  const canDismiss = isSilent && !dismissedNodes.has(name);
  return [
    `${getNodeTitle(name)}\n${name}`,
    { text: stateText, className: !isLive ? "danger" : isOk ? "ok" : "warning" },
    canDismiss ? { text: "Dismiss its alert", onClick: () => dismissedNodes.add(name) } : isLive ? inputs.map(describeInput).join("\n") || "–" : "–",
    faultText,
  ];
}

function makeToolRow([name, isVisible, lostCount]) {
  const isLive = isTopicFresh("tracking");
  const cell = { text: isLive ? (isVisible ? "in view" : "out of view") : "unknown", className: isLive && isVisible ? "ok" : "danger" };
  return [formatName(name), cell, `${lostCount} lost samples`];
}

export function renderTab() {
  renderList("#nodes", [["Node", "State", "Input rates", "Last fault"], ...state.nodes.map(makeNodeRow)]);
  renderList("#markers", state.tracking ? [["Marker", "State", "Since the start"], ...state.tracking.tools.map(makeToolRow)] : []);
}
