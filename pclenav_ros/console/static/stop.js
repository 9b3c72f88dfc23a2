// The Stop robot button. Until the driver confirms the stop, an alert directs the user to the emergency stop.

import { isConnected, postJson } from "./api.js";
import { closeDialogs } from "./dialogs.js";
import { $, setVisible, showResponse } from "./dom.js";

const RESPONSE_TIMEOUT_MS = 400;

async function stopRobot() {
  const pendingResponse = postJson("command", { command: "stop" });
  const timer = setTimeout(() => setVisible("#stop-alert", true), isConnected() ? RESPONSE_TIMEOUT_MS : 0);
  closeDialogs();
  showResponse({ success: true, message: "Stopping…" });
  const response = await pendingResponse;
  clearTimeout(timer);
  setVisible("#stop-alert", !showResponse(response));
}

// A finger that slides or rests on the button causes no click. A keyboard's click has a `detail` of 0.
$("#stop").onpointerdown = stopRobot;
$("#stop").onclick = (event) => event.detail === 0 && stopRobot();
$("#stop-alert button").onclick = () => setVisible("#stop-alert", false);
