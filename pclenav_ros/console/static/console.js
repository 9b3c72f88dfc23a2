// The entry point: the tabs, the render loop and the report's download.

import { connectWebSocket, downloadBlob, state } from "./api.js";
import { closeDialogs } from "./dialogs.js";
import { $, $$, showResponse } from "./dom.js";
import { renderHeader } from "./header.js";
import * as navigate from "./navigate.js";
import * as prepare from "./prepare.js";
import * as probe from "./probe.js";
import { playWarningSound } from "./proximity.js";
import { renderRecordDialog } from "./records.js";
import * as register from "./register.js";
import { requestRender, setRenderFunction } from "./scheduler.js";
import * as status from "./status.js";
import "./stop.js";
import { recordTiltSample } from "./tilt_plots.js";

const TABS = { prepare, register, navigate, probe, status };
const STALE_CHECK_PERIOD_MS = 150; // marks stale views when no message arrives
let activeTab = null;
let isTabChosen = false; // until the user's first input, the running nodes determine the tab

function selectTab(name) {
  if (name === activeTab) return;
  activeTab = name;
  closeDialogs();
  prepare.cancelPlacement();
  for (const button of $$("nav button")) button.ariaCurrent = button.dataset.tab === name ? "page" : null;
  for (const main of $$("main")) main.hidden = main.id !== name;
}

// Keeps the present tab, also after a reload.
function keepTab() {
  if (!activeTab) return;
  isTabChosen = true;
  sessionStorage.setItem("tab", activeTab);
}

function getDefaultTab({ plan, robot, registration }) {
  if (registration?.state === "navigate") return "navigate";
  return plan?.has_own_anatomy ? "prepare" : robot && !registration ? "probe" : "register";
}

function onUpdate() {
  if (!isTabChosen) selectTab(getDefaultTab(state));
  recordTiltSample();
  playWarningSound(); // here, because a hidden page gets no animation frames
  requestRender();
}

async function downloadReport() {
  $("#report").disabled = true;
  try {
    const href = URL.createObjectURL(await downloadBlob("report"));
    Object.assign(document.createElement("a"), { href, download: `pclenav-report-${state.procedure}.html` }).click();
  } catch ({ message }) {
    showResponse({ message });
  }
  $("#report").disabled = false;
}

setRenderFunction(() => {
  renderHeader();
  TABS[activeTab]?.renderTab();
  renderRecordDialog();
});
for (const button of $$("nav button")) button.onclick = () => selectTab(button.dataset.tab);
// A button that is activated by keyboard fires only "click".
for (const type of ["pointerdown", "click"]) document.addEventListener(type, keepTab);
for (const type of ["click", "input", "change", "keydown"]) document.addEventListener(type, requestRender);
$("#report").onclick = downloadReport;
if (sessionStorage.getItem("tab") in TABS) selectTab(sessionStorage.getItem("tab"));
keepTab();
connectWebSocket(onUpdate);
setInterval(requestRender, STALE_CHECK_PERIOD_MS);
