// The server's data. Rendering declares what it needs, and a reply is kept only if that is still needed.
import { scheduleRender } from "./state.js";

export const POLL_MILLISECONDS = 2000;

const queries = new Map();
const usedNames = new Set();

/**
 * Returns `data`, `error` and `isCurrent`. A change of `parameters` aborts the request and calls `load(signal)` again.
 * Until that succeeds, `data` is the previous result under `name`, and `isCurrent` is false.
 *
 * `delay` debounces a change. `getInterval(data)` gives the time to the next poll, if there is to be one.
 */
export function useQuery(name, parameters, load, { delay = 0, getInterval, retries = true } = {}) {
  if (!queries.has(name)) queries.set(name, {});
  const query = queries.get(name);
  const key = JSON.stringify(parameters);
  usedNames.add(name);
  if (key !== query.key) {
    const isFirst = query.key === undefined;
    Object.assign(query, { key, load, getInterval, retries, error: undefined });
    startRequest(query, isFirst ? 0 : delay);
  }
  return { data: query.data, error: query.error, isCurrent: query.dataKey === key };
}

export function dropUnusedQueries() {
  for (const [name, query] of queries) {
    if (usedNames.has(name)) continue;
    query.controller.abort();
    queries.delete(name);
  }
  usedNames.clear();
}

// Repeats every poll and retry now, so that no reply from before a change is shown after it.
export function refreshQueries() {
  for (const query of queries.values()) {
    if (getRepeatDelay(query)) startRequest(query, 0);
  }
}

export async function waitForQuery(name) {
  const query = queries.get(name);
  let request;
  while (request !== query.request) await (request = query.request);
}

export function refreshQuery(name) {
  startRequest(queries.get(name), 0);
  return waitForQuery(name);
}

function startRequest(query, delay) {
  query.controller?.abort();
  query.controller = new AbortController();
  query.request = runRequest(query, delay, query.controller.signal);
}

async function runRequest(query, delay, signal) {
  const { key, load } = query;
  await (delay && new Promise((resolve) => setTimeout(resolve, delay)));
  if (signal.aborted) return;
  const result = await load(signal).then(
    (data) => ({ data, dataKey: key, error: undefined }),
    (error) => ({ error }),
  );
  if (signal.aborted) return;
  Object.assign(query, result);
  scheduleRender();
  const repeatDelay = getRepeatDelay(query);
  if (repeatDelay) setTimeout(() => signal.aborted || document.hidden || startRequest(query, 0), repeatDelay);
}

function getRepeatDelay({ data, error, getInterval, retries }) {
  if (error?.status === 401) return 0;
  if (error?.isTransient && retries) return POLL_MILLISECONDS;
  const interval = getInterval?.(data);
  return error && interval ? Math.max(interval, POLL_MILLISECONDS) : interval;
}

document.addEventListener("visibilitychange", () => document.hidden || refreshQueries());
addEventListener("online", refreshQueries);
