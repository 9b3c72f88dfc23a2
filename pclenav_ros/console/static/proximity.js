// The warning of a tool near a structure, as text and as sound, on every tab.

import { isTopicFresh, state } from "./api.js";
import { $, formatMm, formatName } from "./dom.js";

const BEEP_FREQUENCY_HZ = 880;
const BEEP_DURATION_S = 0.12;
const BEEP_PERIOD_S = 0.6;
const INSIDE_BEEP_PERIOD_S = 0.2;
let audioContext = null;
let lastBeepS = -Infinity;

export const listTrackedTools = () => state.proximity.filter(({ tool }) => isTopicFresh(`proximity/${tool}`));
export const describeDistance = (distanceMm) => (distanceMm < 0 ? `${formatMm(-distanceMm)} inside` : formatMm(distanceMm));

// Returns the warnings of all tools, the nearest first.
export const listWarnings = () =>
  listTrackedTools()
    .flatMap(({ tool, structures }) => structures.filter((item) => item.is_warning).map((item) => ({ ...item, tool })))
    .sort((first, second) => first.distance_mm - second.distance_mm);

export function describeProximityWarning() {
  const [warning] = listWarnings();
  if (!warning) return "";
  const relation = warning.distance_mm < 0 ? "is INSIDE" : `is ${formatMm(warning.distance_mm)} from`;
  return `The ${formatName(warning.tool)} ${relation} ${formatName(warning.name)}`;
}

// A browser plays no sound until the user has touched the page.
export const isSoundBlocked = () => audioContext?.state !== "running";

export function playWarningSound() {
  if (state.case?.structures.length && navigator.userActivation?.hasBeenActive) audioContext ??= new AudioContext();
  const [warning] = listWarnings();
  if (!warning || isSoundBlocked() || !$("#sound").checked) return;
  const nowS = audioContext.currentTime;
  if (nowS - lastBeepS < (warning.distance_mm < 0 ? INSIDE_BEEP_PERIOD_S : BEEP_PERIOD_S)) return;
  lastBeepS = nowS;
  const oscillator = new OscillatorNode(audioContext, { frequency: BEEP_FREQUENCY_HZ });
  oscillator.connect(new GainNode(audioContext, { gain: 0.4 })).connect(audioContext.destination);
  oscillator.start();
  oscillator.stop(nowS + BEEP_DURATION_S);
}

for (const type of ["click", "keydown"]) {
  document.addEventListener(type, () => state.case?.structures.length && (audioContext ??= new AudioContext()).resume());
}
