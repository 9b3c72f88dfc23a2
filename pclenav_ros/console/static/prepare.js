// The Prepare tab. A tap edits the plan only while a placement is active, which the user starts and can cancel.

import { postJson, requestResult, state } from "./api.js";
import { confirmAction } from "./dialogs.js";
import { $, $$, formatName, renderList, setInputValue, setText, setVisible, showResponse, updateElement } from "./dom.js";
import { COLORS, formatColor, makePointMarkers, makeTargetMarkers, makeTrajectoryLines, makeTrajectoryMarkers } from "./overlays.js";
import { Viewer } from "./viewer.js";

const viewer = new Viewer("prepare", "plan");
let placement = null; // { collection, name, isNew, positions }; a trajectory takes two positions
let pendingEdit = Promise.resolve();

// Edits are sent one at a time, in order. Resolves to the response.
function sendEdit(body) {
  pendingEdit = pendingEdit.then(() => postJson("plan", body));
  pendingEdit.then(showResponse);
  return pendingEdit;
}

function startPlacement(collection, name, isNew) {
  placement = { collection, name, isNew, positions: [] };
  viewer.mode = "move";
}

viewer.onSelect = async (position) => {
  if (!placement) return;
  const { collection, name, isNew, positions } = placement;
  if (positions.push(position) < (collection === "trajectories" ? 2 : 1)) return;
  placement = null;
  const response = await sendEdit({ action: "set", collection, name, is_new: isNew, positions_mm: positions });
  const standardNames = state.plan.standard_landmarks;
  if (!(response.success && isNew && collection === "landmarks" && standardNames.includes(name))) return;
  const missingName = standardNames.find((item) => !response.landmark_names.includes(item));
  if (missingName) startPlacement(collection, missingName, true);
};

export function cancelPlacement() {
  placement = null;
}

async function importFile(input) {
  const [file] = input.files;
  if (!file) return;
  const query = new URLSearchParams({ collection: input.dataset.import, file_name: file.name, axes: $("#import-axes").value });
  showResponse(await requestResult(`import?${query}`, { method: "POST", body: file }));
  input.value = "";
}

async function saveCase() {
  cancelPlacement();
  const { registration, plan } = state;
  const hasSameLandmarks = JSON.stringify(plan.landmarks) === JSON.stringify(state.case?.landmarks);
  const question = "This case has other landmarks, so it needs a new registration. Leave the current captures?";
  if (registration?.landmark_names.length && !hasSameLandmarks && !(await confirmAction(question, "Save the case"))) return;
  await sendEdit({ action: "save" });
}

for (const button of $$("[data-add]")) {
  button.onclick = () => {
    const name = $("#new-name").value.trim();
    if (!name) return showResponse({ message: "Type the name first." });
    $("#new-name").value = "";
    startPlacement(button.dataset.add, name, true);
  };
}
for (const button of $$("[data-edit]")) {
  button.onclick = () => {
    cancelPlacement();
    sendEdit({ action: button.dataset.edit });
  };
}
for (const input of $$("[data-import]")) input.onchange = () => importFile(input);
$("#case-name").onchange = (event) => sendEdit({ action: "name", name: event.target.value });
$("#cancel-placement").onclick = cancelPlacement;
$("#save").onclick = saveCase;
document.addEventListener("keydown", (event) => event.key === "Escape" && cancelPlacement());

function makeItemRow(collection, item) {
  const { name } = item;
  const position = item.position_mm ?? item.target_mm;
  const text = formatName(name);
  const isDisabled = Boolean(state.plan.activity);
  const makeButton = (action, onClick) => ({ text: action, label: `${action} ${text}`, onClick, isDisabled });
  if (!position) return [text, makeButton("Place", () => startPlacement(collection, name, true))];
  const onChange = (marginMm) => sendEdit({ action: "margin", name, margin_mm: marginMm });
  const isCurrent = placement?.collection === collection && placement.name === name;
  return [
    { text, onClick: () => viewer.jumpToPosition(position), isCurrent, color: item.color && formatColor(item.color) },
    collection === "structures"
      ? { value: item.margin_mm, label: `Margin of ${text} in mm`, onChange, isDisabled }
      : makeButton("Move", () => startPlacement(collection, name, false)),
    { ...makeButton("Remove", (event) => event.detail < 2 && sendEdit({ action: "remove", collection, name })), text: "✕" },
  ];
}

function getInstruction(plan) {
  if (plan.activity) return `${plan.activity}…`;
  if (!placement) return plan.has_unsaved_edits ? "There are unsaved edits." : "Select a name to look at it.";
  const endPoint = placement.collection === "trajectories" ? ["entry of ", "target of "][placement.positions.length] : "";
  return `Tap the position of the ${endPoint}${formatName(placement.name)}.`;
}

function renderPlan(plan) {
  const missingNames = plan.standard_landmarks.filter((name) => !plan.landmarks.some((item) => item.name === name));
  const itemsByCollection = { ...plan, landmarks: [...plan.landmarks, ...missingNames.map((name) => ({ name }))] };
  for (const collection of ["landmarks", "targets", "trajectories", "structures"]) {
    renderList(`#plan-${collection}`, itemsByCollection[collection].map((item) => makeItemRow(collection, item)));
  }
  setVisible('[data-edit="detect"]', missingNames.length);
  setVisible("#no-targets", !plan.targets.length);
  setInputValue($("#case-name"), plan.name);
  setText("#saved-path", plan.saved_path && `Saved as ${plan.saved_path}`);
}

export function renderTab() {
  const { plan } = state;
  if (!plan || plan.scene.id !== viewer.scene?.id) cancelPlacement();
  const isEditable = Boolean(plan && !plan.activity);
  for (const control of $$("#prepare :is([data-add], [data-import], #case-name, #save)")) updateElement(control, { disabled: !isEditable });
  const isAvailable = { undo: plan?.can_undo, redo: plan?.can_redo, detect: true };
  for (const button of $$("[data-edit]")) updateElement(button, { disabled: !(isEditable && isAvailable[button.dataset.edit]) });
  setVisible("#cancel-placement", placement);
  $("#prepare").classList.toggle("placing", Boolean(placement));
  setText("#plan-step", plan ? getInstruction(plan) : "Start the console with --scan, or start the navigation node.");
  if (!plan) return viewer.renderViewer({ emptyText: "No scan" });
  renderPlan(plan);
  const markers = [
    ...makePointMarkers(plan.landmarks, COLORS.landmark),
    ...makeTargetMarkers(plan.targets),
    ...makeTrajectoryMarkers(plan.trajectories),
    ...(placement?.positions ?? []).map((position) => ({ position, color: COLORS.trajectory, radiusPx: 4 })),
  ];
  const revision = JSON.stringify(plan.structures.map((item) => item.position_mm[0].toFixed(3))).slice(0, 1000);
  viewer.renderViewer({ scene: plan.scene, revision, overlay: { markers, lines: makeTrajectoryLines(plan.trajectories) } });
}
