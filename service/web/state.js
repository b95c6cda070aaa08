// Everything that the user has chosen. With the server's data in queries.js, it determines the whole page.

// Services behind different path prefixes share an origin, and so its storage.
const STORAGE_KEY = `iris-service:${location.pathname}`;

export const state = {
  token: "",
  job: null, // The job whose progress or outcome is shown: its `id`, and `originModel` if this tab submitted it.
  ...readStoredState(),
  requiresToken: false, // Whether the server has refused to list its models without one.
  selection: createSelection(readModelName()),
  scoring: { file: null, action: "predict", options: {} },
  training: {
    file: null,
    modelName: null,
    isNameSubmitted: false,
    options: {},
    columnChoices: new Map(),
    keepsNa: false,
    error: null,
  },
  pendingActions: new Set(),
};

// What applies to one model. Choosing another replaces it, so a late reply can change only the discarded one.
function createSelection(modelName) {
  return {
    modelName,
    liveVersion: undefined,
    notice: null,
    row: new Map(),
    coverage: 0.9,
    scoringRequest: null,
    versionPageCount: 1,
    comparedVersions: new Map(),
    expandedKeys: new Set(),
    trafficHours: 24,
    rollout: { version: null, isShadow: null, percent: null },
  };
}

let renderPage = () => {};
let isRenderScheduled = false;

export function startRendering(render) {
  renderPage = render;
  renderPage();
}

export function scheduleRender() {
  if (isRenderScheduled) return;
  isRenderScheduled = true;
  queueMicrotask(() => {
    isRenderScheduled = false;
    renderPage();
  });
}

// `target` is `state` or one of its parts.
export function updateState(target, changes) {
  Object.assign(target, changes);
  if (target === state || target === state.job) writeStoredState();
  scheduleRender();
}

export function selectModel(modelName, { replacesHistory = false } = {}) {
  if (modelName === state.selection.modelName) return;
  if (modelName !== readModelName()) {
    const url = `?${new URLSearchParams({ model: modelName })}`;
    if (replacesHistory) history.replaceState(null, "", url + location.hash);
    else history.pushState(null, "", url);
  }
  const keepsJob = replacesHistory || !state.job?.isFinished;
  state.training.error = null;
  updateState(state, { selection: createSelection(modelName), job: keepsJob ? state.job : null });
}

function readModelName() {
  return new URLSearchParams(location.search).get("model") || null;
}

// A browser that blocks site data throws on any use of storage. The page then forgets these at a reload.
function readStoredState() {
  try {
    return JSON.parse(sessionStorage.getItem(STORAGE_KEY));
  } catch {
    return null;
  }
}

function writeStoredState() {
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ token: state.token, job: state.job }));
  } catch {
    // See `readStoredState`.
  }
}

addEventListener("popstate", () => selectModel(readModelName()));
