// The connection to the console's server, and the age of the data that it delivered.

const token = location.hash.slice(1);
const STALE_AGE_S = 0.6;
const MAX_CLOCK_DRIFT_S = 1e-4; // for each state message
const RECONNECT_DELAY_MS = 1000;
const MAX_DOWNLOAD_COUNT = 3; // a browser opens six connections to a host, and Stop robot must never wait for one

export const state = { created_s: {}, nodes: [], proximity: [], biopsies: [], mosaics: [] };
export const video = { image: null, count: 0, receivedS: -Infinity };
let socket = null;
let clockOffsetS = Infinity; // the page's clock minus the server's, from the message with the lowest latency
let isImageRequested = false;
let downloadCount = 0;
const downloadQueue = [];

const getTimeS = () => performance.now() / 1000;
// Returns the seconds since a time on the server's clock, including any time that its message spent in a queue.
export const getAgeS = (serverTimeS) =>
  serverTimeS === undefined || clockOffsetS === Infinity ? Infinity : getTimeS() - clockOffsetS - serverTimeS;
export const isConnected = () => getAgeS(state.sent_s) < STALE_AGE_S;
export const isTopicFresh = (key) => getAgeS(state.created_s[key]) < STALE_AGE_S;
export const isImageFresh = () => isTopicFresh("image") && getTimeS() - video.receivedS < STALE_AGE_S;

// The server sends one message for each request, so a slow page always receives the newest data.
export function connectWebSocket(onUpdate) {
  socket = new WebSocket(`ws://${location.host}/api/live?token=${encodeURIComponent(token)}`);
  socket.onopen = () => {
    clockOffsetS = Infinity;
    isImageRequested = false;
    socket.send("state");
  };
  socket.onclose = () => setTimeout(() => connectWebSocket(onUpdate), RECONNECT_DELAY_MS);
  socket.onmessage = async ({ data }) => {
    if (typeof data === "string") {
      Object.assign(state, JSON.parse(data));
      clockOffsetS = Math.min(getTimeS() - state.sent_s, clockOffsetS + MAX_CLOCK_DRIFT_S);
      socket.send("state");
    } else {
      const receivedS = getTimeS();
      const image = await createImageBitmap(data).finally(() => (isImageRequested = false));
      video.image?.close();
      Object.assign(video, { image, receivedS, count: video.count + 1 });
    }
    onUpdate();
  };
}

export function requestVideoFrame() {
  if (isImageRequested || socket.readyState !== WebSocket.OPEN) return;
  isImageRequested = true;
  socket.send("image");
}

const fetchApi = (path, options = {}) =>
  fetch(`/api/${path}`, { ...options, headers: { Authorization: `Bearer ${token}` } });

// Resolves to the response's body. Rejects with the server's message.
export async function downloadBlob(path, query = {}) {
  if (downloadCount < MAX_DOWNLOAD_COUNT) downloadCount += 1;
  else await new Promise((resolve) => downloadQueue.push(resolve));
  try {
    const response = await fetchApi(`${path}?${new URLSearchParams(query)}`);
    if (!response.ok) throw new Error((await readResult(response)).message || `The status is ${response.status}.`);
    return await response.blob();
  } finally {
    if (downloadQueue.length) downloadQueue.shift()();
    else downloadCount -= 1;
  }
}

export const downloadImage = async (path, query) => createImageBitmap(await downloadBlob(path, query));

const readResult = async (response) =>
  response.ok || response.status === 409 ? response.json() : { message: await response.text() };

// Resolves to { success, message, ... }, also if the request fails.
export async function requestResult(path, options) {
  try {
    return await readResult(await fetchApi(path, options));
  } catch {
    return { message: "The console's server does not respond." };
  }
}

export const postJson = (path, body) => requestResult(path, { method: "POST", body: JSON.stringify(body) });
