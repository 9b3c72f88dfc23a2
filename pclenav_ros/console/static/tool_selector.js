// The choice of the tool that captures points, and whose tip the slices follow.

import { state } from "./api.js";
import { sendCommand } from "./commands.js";
import { $, $$, formatName, renderOptions, setVisible } from "./dom.js";

for (const select of $$(".tool-selector select")) select.onchange = () => sendCommand("select_tool", { name: select.value });

// Shows the navigation node's selection, which changes only once the node has accepted the command.
export function renderToolSelector(tabSelector) {
  const { names = [], selected = "" } = state.tools ?? {};
  setVisible(`${tabSelector} .tool-selector`, names.length > 1);
  renderOptions($(`${tabSelector} .tool-selector select`), names.map((name) => [name, formatName(name)]), selected);
}
