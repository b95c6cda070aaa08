// Requests to the server. Paths are relative, so that they resolve behind a path prefix.
import { formatCount } from "./format.js";
import { state } from "./state.js";

const TIMEOUT_MILLISECONDS = 15_000;
const TRANSIENT_STATUSES = [429, 502, 503, 504];
const PERSISTENT_CODES = ["damaged", "interrupted"]; // They have status 503, but a retry would repeat them.

export class RequestError extends Error {
  constructor(message, { status, code, details = [], isTransient = false } = {}) {
    super(message);
    Object.assign(this, { status, code, details, isTransient });
  }
}

/**
 * Returns the parsed JSON or, for another `accept`, the body as `blob` with the `headers`.
 *
 * `body` is a `File` or a JSON value. A value of `query` is omitted if undefined, and repeated if it is an array.
 * A request for JSON that uploads no file has a timeout.
 */
export async function sendRequest(
  method,
  path,
  { query = {}, body, accept = "application/json", isTraffic, isAnonymous, signal } = {},
) {
  const isUpload = body instanceof File;
  const isJson = accept === "application/json";
  const headers = { accept };
  if (!isTraffic) headers["x-monitor"] = "false";
  if (state.token && !isAnonymous) headers.authorization = `Bearer ${encodeHeaderValue(state.token.trim())}`;
  // Without a content type, an empty file would select the built-in data.
  if (isUpload) headers["content-type"] = "application/octet-stream";
  const timeoutSignal = isJson && !isUpload && AbortSignal.timeout(TIMEOUT_MILLISECONDS);

  if (isUpload) await requireWithinLimit(body, signal);
  const requestBody = isUpload ? await readFile(body) : JSON.stringify(body);
  let response, content;
  try {
    response = await fetch(path + formatQuery(query), {
      method,
      headers,
      body: requestBody,
      cache: "no-store",
      signal: AbortSignal.any([signal, timeoutSignal].filter(Boolean)),
    });
    content = await response.blob();
  } catch (error) {
    const cause = error.name === "TimeoutError" ? "did not answer in time" : "cannot be reached";
    throw new RequestError(`The server ${cause}.`, { isTransient: true });
  }
  if (response.ok && !isJson) return { blob: content, headers: response.headers };
  if (response.status === 204) return null;

  const { status } = response;
  const json = await new Response(content).json().catch(() => undefined);
  if (response.ok && json !== undefined) return json;
  // A proxy's own error or login page is not JSON.
  const { error = `The server sent an unexpected reply, with status ${status}.`, code, details } = json ?? {};
  const isTransient = TRANSIENT_STATUSES.includes(status) && !PERSISTENT_CODES.includes(code);
  throw new RequestError(error, { status, code, details, isTransient });
}

export function formatQuery(query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value ?? []].flat().map((item) => [name, item]));
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

// A header holds bytes, and the server compares a token as UTF-8.
const encodeHeaderValue = (text) => String.fromCharCode(...new TextEncoder().encode(text));

// A browser shows the server's refusal only after it has sent the whole file.
async function requireWithinLimit({ size }, signal) {
  const { max_body_bytes: maxBytes } = await sendRequest("GET", "static/limits.json", { signal });
  if (size > maxBytes)
    throw new RequestError(`The file is over the server's limit of ${formatCount(maxBytes)} bytes: split the file.`);
}

// If the file has changed since it was chosen, `fetch` fails in Chromium as if the network had, and Firefox sends its
// old length. Reading it first gives an error of its own in the one, and the new content in the other.
async function readFile(file) {
  try {
    return new Blob([await file.arrayBuffer()]);
  } catch {
    throw new RequestError("The file has changed on disk since you chose it. Choose it again.");
  }
}
