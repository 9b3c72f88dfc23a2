// Coalesces all requests to render into one render for each animation frame.
// A slow render is followed by an idle period, in which the pending downloads can complete.

const SLOW_RENDER_MS = 60;
const MAX_IDLE_MS = 200;
let renderPage = () => {};
let isRequested = false;
let isBusy = false;

export const setRenderFunction = (renderFunction) => (renderPage = renderFunction);

function finishFrame() {
  isBusy = false;
  if (isRequested) requestRender();
}

function renderFrame() {
  const startMs = performance.now();
  isRequested = false;
  // This timer fires after the browser has painted the frame.
  setTimeout(() => setTimeout(finishFrame, Math.min(MAX_IDLE_MS, performance.now() - startMs - SLOW_RENDER_MS)));
  renderPage();
}

export function requestRender() {
  isRequested = true;
  if (isBusy) return;
  isBusy = true;
  requestAnimationFrame(renderFrame);
}
