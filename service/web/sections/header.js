// The model picker, the live version and the token, and the notices that apply to the whole page.
import { createOptions, renderInlineSelect } from "../components/controls.js";
import { renderError, TOKEN_LINK } from "../components/notices.js";
import { formatRollout } from "../format.js";
import { html, live, nothing } from "../lit.js";
import { selectModel, state, updateState } from "../state.js";

export const renderHeader = (session, sections) =>
  html`<header>
      <div class="bar">
        <h1>iris-service</h1>
        ${renderModelPicker(session)}
        <span id="live" class="muted" role="status">${describeDeployment(session)}</span>
        ${renderTokenField(session)}
      </div>
      <nav>${sections.map(({ id, title }) => html`<a href="#${id}">${title}</a>`)}<a href="docs">API docs</a></nav>
      ${renderConnectionNotice(session.connectionError)}
    </header>
    <div id="page-message">${renderTokenNotice(session)} ${renderModelNotice(session)}</div>`;

function renderConnectionNotice(error) {
  if (!error) return nothing;
  const text = `${error.message} This page may be out of date, and keeps trying.`;
  return html`<p id="connection" class="notice error" role="alert">${text}</p>`;
}

function renderModelPicker({ models, model }) {
  const { modelName } = state.selection;
  const options = createOptions(models?.map(({ name }) => name) ?? []);
  if (modelName && !model) options.unshift([modelName, models ? `${modelName} (not found)` : modelName]);
  if (!options.length) return nothing;
  return renderInlineSelect({ id: "model", label: "Model", options, value: modelName, onChange: selectModel });
}

function describeDeployment({ model, isServing, rollout, connectionError }) {
  if (!isServing) return model ? "no version is being served" : "";
  const liveText = `version ${model.live} ${connectionError ? "was" : "is"} live`;
  return rollout.data?.version ? `${liveText}, and ${formatRollout(rollout.data)}` : liveText;
}

function renderTokenField(session) {
  const onInput = ({ target }) => {
    state.selection.notice = state.training.error = null;
    updateState(state, { token: target.value });
  };
  return html`<div class="inline token">
    <label for="token">Token</label>
    <input
      type="password"
      id="token"
      autocomplete="off"
      aria-invalid=${isRejected(session)}
      aria-describedby="token-status"
      .value=${live(state.token)}
      @input=${onInput}
    />
    <span id="token-status" role="status">${renderTokenStatus(session)}</span>
  </div>`;
}

function renderTokenStatus(session) {
  if (session.isAdministrator) return html`<span class="badge">administration</span>`;
  if (isRejected(session)) return html`<span class="badge error">not accepted</span>`;
  return session.tokenError?.status === 401 ? html`<span class="badge">scoring only</span>` : nothing;
}

// A token that lists the models of a server that requires one, but not its jobs, is the scoring token.
const isRejected = ({ isUnauthorized, tokenError }) =>
  Boolean(state.token) && (state.requiresToken ? isUnauthorized : tokenError?.status === 401);

function renderTokenNotice(session) {
  const tokenName = state.requiresToken
    ? "its scoring token, or its administration token,"
    : "its administration token";
  if (isRejected(session)) {
    return html`<p class="notice error" role="alert">
      The server did not accept this token. Enter ${tokenName} under ${TOKEN_LINK}.
    </p>`;
  }
  return session.isUnauthorized
    ? html`<p class="notice">This server needs a token. Enter ${tokenName} under ${TOKEN_LINK}.</p>`
    : nothing;
}

function renderModelNotice({ models, model }) {
  if (model) return renderError(model.problem && { message: model.problem });
  if (!models) return nothing;
  if (!models.length) return html`<p class="notice">There is no model yet. Choose a table under Train.</p>`;
  return html`<p class="notice error" role="alert">
    There is no model named “${state.selection.modelName}”. Choose another under Model, or create one under Train.
  </p>`;
}
