// DOM and formatting helpers. Strings are inserted as text, never as markup.

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];
export const formatName = (name) => name.replaceAll("_", " ");
export const formatMm = (value) => (value == null ? "–" : `${value.toFixed(1)} mm`);
export const formatPercent = (fraction) => (fraction == null ? "–" : `${(100 * fraction).toFixed(0)} %`);
export const formatPosition = (position) => position.map((value) => value.toFixed(1)).join(", ");
export const formatDuration = (seconds) =>
  seconds < 90 ? `${Math.max(0, seconds).toFixed(0)} s` : `${(seconds / 60).toFixed(0)} min`;
export const stripErrorCode = (text) => text.replace(/(^|\. )[a-z]+_[a-z_]+: |^(?:disarmed|canceled|mirrored): /g, "$1");

// Assigns only the changed properties, since most assignments invalidate the layout.
export function updateElement(target, properties) {
  const element = typeof target === "string" ? $(target) : target;
  for (const [name, value] of Object.entries(properties)) if (element[name] !== value) element[name] = value;
}

export const setText = (target, textContent) => updateElement(target, { textContent });
export const setVisible = (target, isVisible) => updateElement(target, { hidden: !isVisible });

// Sets an input's value, unless the user is editing it.
export function setInputValue(input, value) {
  if (document.activeElement !== input) updateElement(input, { value: String(value) });
}

let clearResponseTimer;
// Shows `message` in the footer, and returns `success`.
export function showResponse({ success, message }) {
  setText("#response", stripErrorCode(message));
  $("#response").classList.toggle("error", !success);
  clearTimeout(clearResponseTimer);
  if (message) clearResponseTimer = setTimeout(() => setText("#response", ""), success ? 8000 : 20000);
  return Boolean(success);
}

// Makes the children of `parent` have the `tags`, and keeps those that do already.
function resizeChildren(parent, tags) {
  tags.forEach((tag, index) => {
    const child = parent.children[index];
    if (!child) parent.append(document.createElement(tag));
    else if (child.localName !== tag) child.replaceWith(document.createElement(tag));
  });
  while (parent.children.length > tags.length) parent.lastElementChild.remove();
}

function renderCell(element, cell) {
  const { text = "", className = "", color = "", onClick = null, isCurrent, isDisabled = false, label = null } = cell;
  if (cell.onChange) {
    updateElement(element, { type: "number", step: "0.5", min: "0", ariaLabel: label, disabled: isDisabled });
    element.onchange = () => cell.onChange(element.valueAsNumber);
    return setInputValue(element, cell.value);
  }
  updateElement(element, { textContent: text, className, dir: "auto", onclick: onClick, ariaLabel: label });
  updateElement(element, { ariaCurrent: isCurrent ? "true" : null, disabled: isDisabled });
  element.style.borderLeft = color && `6px solid ${color}`;
}

// Updates a list in place, so that a button survives between its press and its release. A row is an array of cells:
// strings, or { text, className, color }, with `onClick` for a button, or with `value` and `onChange` for a number input.
export function renderList(selector, rows) {
  const list = $(selector);
  resizeChildren(list, rows.map(() => "li"));
  rows.forEach((row, rowIndex) => {
    const cells = row.map((cell) => (typeof cell === "string" ? { text: cell } : cell));
    const item = list.children[rowIndex];
    resizeChildren(item, cells.map((cell) => (cell.onClick ? "button" : cell.onChange ? "input" : "span")));
    cells.forEach((cell, index) => renderCell(item.children[index], cell));
  });
}

// `options` are [value, text] pairs.
export function renderOptions(select, options, selectedValue) {
  resizeChildren(select, options.map(() => "option"));
  options.forEach(([value, textContent], index) => updateElement(select.children[index], { textContent, value }));
  updateElement(select, { value: selectedValue });
}
