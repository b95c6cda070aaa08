// Messages, and the marking of results that are out of date.
import { html, nothing } from "../lit.js";
import { rewriteMessage } from "../messages.js";
import { state } from "../state.js";

function focusToken(event) {
  event.preventDefault();
  document.getElementById("token").focus();
}

export const TOKEN_LINK = html`<a href="#token" @click=${focusToken}>Token</a>`;

// `purpose` completes "To …, enter the administration token".
export const renderTokenPrompt = (purpose) =>
  html`<p class="notice">To ${purpose}, enter the administration token under ${TOKEN_LINK}.</p>`;

export function renderError(error) {
  if (!error) return nothing;
  const text =
    error.status === 401
      ? html`${state.token ? "The server did not accept this token for that." : "That needs a token."} Enter the
        administration token under ${TOKEN_LINK}.`
      : rewriteMessage(error.message);
  return html`<p class="notice error" role="alert">${text}</p>`;
}

// The outcome of the last action, if it was in `area`.
export function renderNotice(area) {
  const { notice } = state.selection;
  if (notice?.area !== area) return nothing;
  return notice.text ? html`<p class="notice" role="status">${notice.text}</p>` : renderError(notice.error);
}

export const renderResult = (id, isStale, content) =>
  html`<div id=${id} class="result ${isStale ? "stale" : ""}">
    ${isStale ? html`<span class="badge warning">Out of date</span>` : nothing}
    <div>${content}</div>
  </div>`;
