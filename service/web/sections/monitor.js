// Monitor: recent traffic against the training rows, and any rollout.
import { sendRequest } from "../api.js";
import { renderInlineSelect } from "../components/controls.js";
import { renderDriftReport } from "../components/drift.js";
import { renderError, renderResult, renderTokenPrompt } from "../components/notices.js";
import { formatQuantity, formatTime } from "../format.js";
import { html, nothing } from "../lit.js";
import { useQuery } from "../queries.js";
import { state, updateState } from "../state.js";
import { renderRollout } from "./rollout.js";

const MIN_POLL_MILLISECONDS = 5000;
const POLL_MILLISECONDS_PER_FEATURE = 50; // The server's work grows with the features.
const MIN_SHOWN_COLUMNS = 12;
const PERIODS = [
  [0, "this hour"],
  [1, "this hour and the last"],
  [24, "the last day"],
];

export function renderMonitorSection(session) {
  if (!session.isAdministrator) return renderTokenPrompt("see recent traffic, or try a version on it");
  return html`<div id="rollout">
      <h3>Shadow or canary</h3>
      ${renderRollout(session)}
    </div>
    ${renderTraffic(session)}`;
}

function renderTraffic({ model, connectionError }) {
  const { selection } = state;
  const query = { version: model.live, hours: selection.trafficHours };
  const load = (signal) => sendRequest("GET", `models/${model.name}/drift`, { query, signal });
  const { data, error, isCurrent } = useQuery(`traffic/${model.name}`, query, load, {
    getInterval: () => Math.max(MIN_POLL_MILLISECONDS, POLL_MILLISECONDS_PER_FEATURE * model.features.length),
  });
  const select = renderInlineSelect({
    id: "traffic-period",
    label: "Period",
    options: PERIODS,
    value: selection.trafficHours,
    onChange: (trafficHours) => updateState(selection, { trafficHours }),
  });
  return html`<div class="bar">
      <h3>Recent traffic</h3>
      ${select}
    </div>
    ${connectionError ? nothing : renderError(error)}
    ${data ? renderResult("traffic", !isCurrent || Boolean(error), renderReport(data, model)) : nothing}`;
}

const renderReport = (report, model) =>
  html`<p class="muted">
      Version ${report.version} has scored
      ${formatQuantity(report.rows, "row")}${report.since ? ` since ${formatTime(report.since)}` : ""}. Rows from Try do
      not count.
    </p>
    ${renderDriftReport("traffic", model, report, "Recent traffic", MIN_SHOWN_COLUMNS)}`;
