// Sends the commands of the buttons, after a confirmation if they discard work or move the robot.

import { postJson, state } from "./api.js";
import { confirmAction } from "./dialogs.js";
import { $$, showResponse } from "./dom.js";

const MIN_BIOPSY_PERIOD_MS = 1000;
const WITHDRAWING_COMMANDS = ["undo", "start_trace", "capture_landmark"];
const CONFIRMATIONS = {
  reset: ["Discard every capture and the registration?", "Discard"],
  home: ["Homing sweeps the stage through its whole range. Is the probe clear of the patient and of the sample?", "Home the stage"],
  commission: [
    "Commissioning aligns the probe, rotates it by up to 3°, touches the sample and moves along it, for about a minute. " +
      "Is the probe on a test sample, with clearance for that motion?",
    "Start commissioning",
  ],
};
let isCommandPending = false;
let biopsySentMs = -Infinity;

// Returns the question and the text of the confirming button, or undefined.
function getConfirmation(command) {
  const isVerified = ["accept", "navigate"].includes(state.registration?.state);
  if (isVerified && WITHDRAWING_COMMANDS.includes(command)) {
    return ["This withdraws the verified registration. Navigation stops until you verify and accept again.", "Withdraw"];
  }
  if (isVerified && command === "start_check" && !state.verification?.recording) {
    return ["Verify the accuracy with a stroke on the skin? If it fails, navigation stops.", "Begin the stroke"];
  }
  return CONFIRMATIONS[command];
}

// Resolves to whether the command succeeded.
export async function sendCommand(command, fields = {}, confirmation = getConfirmation(command)) {
  if (confirmation && !(await confirmAction(...confirmation))) return false;
  if (isCommandPending) return showResponse({ message: "The previous command has no response yet; try again." });
  isCommandPending = true;
  const response = await postJson("command", { command, ...fields });
  isCommandPending = false;
  // The header shows the robot's state; a message "armed" would outlast it.
  return showResponse(command === "arm" && response.success ? { success: true, message: "" } : response);
}

// Returns a click handler that ignores the second click of a double click, which may land on the next step's button.
export const makeCommandHandler = (command, fields) => (event) => event.detail < 2 && sendCommand(command, fields);

for (const button of $$("[data-command]")) button.onclick = makeCommandHandler(button.dataset.command);
for (const form of $$("form.biopsy")) {
  const labelInput = form.querySelector("input");
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (event.timeStamp - biopsySentMs < MIN_BIOPSY_PERIOD_MS) return;
    biopsySentMs = event.timeStamp;
    if (await sendCommand("biopsy", { name: labelInput.value })) labelInput.value = ""; // the next must not reuse it
  };
}
