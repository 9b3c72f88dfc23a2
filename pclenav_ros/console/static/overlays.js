// The markers and lines of a plan and of a verification.

import { state } from "./api.js";
import { formatName } from "./dom.js";

export const COLORS = {
  landmark: "#ff8a8a",
  target: "#4ade80",
  trajectory: "#ff9f43",
  tip: "#ffe14d",
  otherTool: "#ffffff",
  warning: "#ff3b30",
  pin: "#4dd8ff",
  guidance: "#b04dff",
  verification: "#00a651",
};

export const formatColor = (channels) => `rgb(${channels.map((value) => Math.round(255 * value)).join(" ")})`;

export const makePointMarkers = (items, color) =>
  items.map(({ name, position_mm: position }) => ({ position, color, radiusPx: 5, label: formatName(name) }));

export const makeTargetMarkers = (targets) =>
  makePointMarkers(targets, COLORS.target).map((marker) => ({ ...marker, styleIn3d: { label: "", radiusPx: 3 } }));

export const makeTrajectoryLines = (trajectories) =>
  trajectories.map((item) => ({ positions: [item.entry_mm, item.target_mm], color: COLORS.trajectory, widthPx: 2, isProjected: true }));

export const makeTrajectoryMarkers = (trajectories) =>
  trajectories.flatMap(({ name, entry_mm: entry, target_mm: target }) => [
    { position: entry, color: COLORS.trajectory, radiusPx: 4, label: formatName(name) },
    { position: target, color: COLORS.trajectory, radiusPx: 2, ringRadiusMm: 2 },
  ]);

// Returns the suggested verification stroke with its start, and the points that are recorded so far.
export function makeVerificationOverlay() {
  const { suggested_mm: suggested = [], points_mm: points = [], recording } = state.verification ?? {};
  return {
    lines: [{ positions: suggested, color: COLORS.verification, widthPx: 5 }],
    markers: suggested.slice(0, 1).map((position) => ({ position, color: COLORS.target, radiusPx: 7, label: "start" })),
    dotSets: recording ? [{ positions: points, color: "#fff", radiusPx: 2.5 }] : [],
  };
}
