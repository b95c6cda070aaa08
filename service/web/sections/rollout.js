// The controls and figures of a shadow or a canary.
import { isPending, promoteVersion, runAction } from "../actions.js";
import { RequestError, sendRequest } from "../api.js";
import { getNumberTableClass, renderFigures, renderTable } from "../components/charts.js";
import { handleSubmit, renderButton, renderSelectField, renderTextField } from "../components/controls.js";
import { renderError, renderNotice, renderResult } from "../components/notices.js";
import { formatCount, formatPercent, formatQuantity, formatRollout, formatTime, parseNumber } from "../format.js";
import { html, nothing } from "../lit.js";
import { state, updateState } from "../state.js";

const AREA = "rollout";
const SHADOW_HELP = "A shadow scores a copy of each request. Callers never see its answers.";
const CANARY_HELP = "A canary answers its share of callers' requests.";
const MODES = [
  [true, "shadow"],
  [false, "canary"],
];

export function renderRollout({ model, rollout: { data, error }, connectionError }) {
  return html`${connectionError ? nothing : renderError(error)}
  ${data?.version ? renderResult("rollout-status", Boolean(error), renderStatus(model, data)) : nothing}
  ${data ? renderForm(model, data) : nothing} ${renderNotice(AREA)}`;
}

function renderStatus(model, status) {
  const { version, live, requests, errors, agreement, compared_rows: comparedRows, dropped } = status;
  const rows = [live, version].map((number) => [
    number === live ? `${number} (live)` : number,
    formatCount(requests[number]),
    formatCount(errors[number]),
  ]);
  const figures = [
    {
      name: "Agreement",
      value: agreement === null ? "none yet" : formatPercent(agreement),
      note: `on ${formatQuantity(comparedRows, "row")}`,
    },
    { name: "Dropped requests", value: formatCount(dropped) },
  ];
  const stop = () => runAction(AREA, () => sendRequest("DELETE", `models/${model.name}/rollout`));
  const promote = () => promoteVersion(AREA, model.name, version);
  const isBusy = isPending(AREA);
  return html`<p>Since ${formatTime(status.started)}, <strong>${formatRollout(status)}</strong>.</p>
    <div class="columns">
      ${renderTable("Requests by version", ["Version", "Requests", "Errors"], rows, getNumberTableClass)}
      ${status.shadow ? renderFigures(figures) : html`<div></div>`}
    </div>
    <div class="fields">
      ${renderButton({ label: `Promote version ${version}`, isPrimary: true, isBusy, onClick: promote })}
      ${renderButton({ label: "Stop", isBusy, onClick: stop })}
    </div>`;
}

function renderForm(model, status) {
  const { rollout: form } = state.selection;
  const candidates = model.versions.filter((number) => number !== model.live).toReversed();
  if (!candidates.length)
    return html`<p class="muted">To try a version on real requests first, train it with Go live set to never.</p>`;

  // Each field shows the running rollout's setting until the user changes it.
  const version = [form.version, status.version].find((number) => candidates.includes(number)) ?? candidates[0];
  const isShadow = form.isShadow ?? !status.share;
  const percent = form.percent ?? String(Number((100 * (status.share ?? 0.1)).toPrecision(12)));
  const start = () =>
    runAction(AREA, async () => {
      const share = parseNumber(percent.replace("%", "")) / 100;
      if (!isShadow && !(share > 0 && share <= 1))
        throw new RequestError("Share must be a number above 0, and at most 100.");
      await sendRequest("PUT", `models/${model.name}/rollout`, {
        body: isShadow ? { version, shadow: true } : { version, share },
      });
      Object.assign(form, { version: null, isShadow: null, percent: null });
    });
  const bindField = (name, label, value) => ({
    id: `rollout-${name}`,
    label,
    value,
    onChange: (newValue) => updateState(form, { [name]: newValue }),
  });
  const options = candidates.map((number) => [number, `version ${number}`]);
  return html`<form class="fields" @submit=${handleSubmit(start)}>
      ${renderSelectField({ ...bindField("version", "Candidate", version), options })}
      ${renderSelectField({ ...bindField("isShadow", "Mode", isShadow), options: MODES })}
      ${isShadow ? nothing : renderTextField({ ...bindField("percent", "Share (%)", percent), inputMode: "decimal" })}
      ${renderButton({ label: status.version ? "Change" : "Start", isBusy: isPending(AREA) })}
    </form>
    <p class="muted">${isShadow ? SHADOW_HELP : CANARY_HELP}</p>`;
}
