// Dialogs cover only the tabs' area. None is modal to the page, so Stop robot stays visible and usable.

import { $, $$, setText } from "./dom.js";

const CONFIRMATION_DELAY_MS = 700; // so that the second click of a double click cannot confirm
let confirmationTimer;
let resolveConfirmation = () => {};

export function closeDialogs() {
  resolveConfirmation(false);
  $("#tabs").inert = false;
  for (const dialog of $$("dialog")) dialog.close();
}

export function openDialog(selector) {
  closeDialogs();
  $(selector).show();
  $("#tabs").inert = true;
}

// Resolves to whether the user pressed the button with `actionText`.
export function confirmAction(question, actionText) {
  setText("#confirmation p", question);
  setText("#confirm", actionText);
  $("#confirm").disabled = true;
  clearTimeout(confirmationTimer);
  confirmationTimer = setTimeout(() => ($("#confirm").disabled = false), CONFIRMATION_DELAY_MS);
  openDialog("#confirmation");
  return new Promise((resolve) => (resolveConfirmation = resolve));
}

$("#confirm").onclick = () => {
  resolveConfirmation(true);
  closeDialogs();
};
for (const button of $$("dialog .close")) button.onclick = (event) => event.detail < 2 && closeDialogs();
document.addEventListener("keydown", (event) => event.key === "Escape" && closeDialogs());
