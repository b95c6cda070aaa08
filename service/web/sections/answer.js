// One row's prediction, its uncertainty and its explanation. Each result carries the `model` and `row` that gave it.
import { renderBars, renderLegendItem } from "../components/charts.js";
import { renderSelect } from "../components/controls.js";
import { renderResult } from "../components/notices.js";
import { describeProfile, getDefaultClustering } from "../components/summary.js";
import { formatNumber, formatPercent, formatQuantity } from "../format.js";
import { html, nothing } from "../lit.js";
import { rewriteMessage } from "../messages.js";
import { state, updateState } from "../state.js";

const MAX_LISTED_CLASSES = 10;
const MAX_LISTED_CONTRIBUTIONS = 8;
const UNUSUAL_TEXT = "Unusual: unlike the training rows. Don't rely on this answer.";
const COVERAGE_OPTIONS = [0.5, 0.8, 0.9, 0.95, 0.99].map((coverage) => [coverage, `${Math.round(100 * coverage)}%`]);

export function renderAnswer(answer, uncertainty, assignment, version) {
  const { data, error, isCurrent } = answer;
  if (!data) return error ? nothing : html`<p class="muted">Waiting for the server…</p>`;
  const { model } = data;
  const content = html`<p class="muted">${model.target ?? "Nearest cluster"}, from version ${data.version}</p>
    <p id="label" aria-live="polite">${renderHeadline(data)}</p>
    ${data.unusual ? html`<p id="unusual" class="notice warning">${UNUSUAL_TEXT}</p>` : nothing}
    ${data.probabilities ? renderProbabilities(data) : nothing}
    ${model.task === "cluster" ? renderProfile(data, version.data) : renderUncertainty(uncertainty, answer)}
    ${isSameRequest(assignment.data, data) ? renderAssignment(assignment.data) : nothing}`;
  return renderResult("answer", !isCurrent, content);
}

export function renderExplanation({ data, error, isCurrent }, answer) {
  if (error && answer.isCurrent)
    return html`<p id="explanation" class="muted">No explanation. ${rewriteMessage(error.message)}</p>`;
  if (!data) return nothing;
  const { baseline, contributions } = data.explanation;
  const bars = Object.entries(contributions)
    .map(([name, value]) => ({ name, value }))
    .sort((a, b) => Math.abs(b.value) - Math.abs(a.value));
  if (bars.length > MAX_LISTED_CONTRIBUTIONS) {
    const others = bars.splice(MAX_LISTED_CONTRIBUTIONS - 1);
    bars.push({
      name: html`<em>${formatQuantity(others.length, "other")}</em>`,
      value: others.reduce((sum, { value }) => sum + value, 0),
    });
  }
  const isValue = data.model.task === "regression";
  const format = isValue ? formatNumber : formatPercent;
  const subject = isValue ? "the value" : `the probability of ${data.label}`;
  const content = html`<figure>
    <h3>Why</h3>
    ${renderBars(bars.map((bar) => ({ ...bar, text: (bar.value > 0 ? "+" : "") + format(bar.value) })))}
    <figcaption>
      How each feature moves ${subject}, from its average of ${format(baseline)} to
      ${format(isValue ? data.value : data.probabilities[data.label])}.
    </figcaption>
  </figure>`;
  return renderResult("explanation", !isCurrent, content);
}

const isSameRequest = (first, second) =>
  first?.version === second.version && JSON.stringify(first.row) === JSON.stringify(second.row);

function renderHeadline({ model, value, label, cluster }) {
  if (model.task === "regression") return formatNumber(value);
  if (model.task === "cluster") return renderLegendItem("cluster", cluster, `cluster ${cluster}`);
  return renderLegendItem("class", model.classes.indexOf(label), label);
}

function renderProbabilities({ model, probabilities }) {
  const bars = model.classes.map((name, classIndex) => ({
    name,
    classIndex,
    value: probabilities[name],
    text: formatPercent(probabilities[name]),
  }));
  if (bars.length > MAX_LISTED_CLASSES) bars.sort((a, b) => b.value - a.value);
  return html`<div id="probabilities">${renderBars(bars.slice(0, MAX_LISTED_CLASSES), [0, 1])}</div>`;
}

function renderUncertainty({ data, error, isCurrent }, answer) {
  const select = renderSelect({
    id: "coverage",
    options: COVERAGE_OPTIONS,
    value: state.selection.coverage,
    onChange: (coverage) => updateState(state.selection, { coverage }),
  });
  let text = "…";
  if (error && answer.isCurrent) text = rewriteMessage(error.message);
  else if (isCurrent || (!answer.isCurrent && isSameRequest(data, answer.data))) text = describeUncertainty(data);
  return html`<div class="uncertainty">
    <p id="uncertainty">${text}</p>
    <div class="inline muted"><label for="coverage">Coverage</label>${select}of rows' true answers</div>
  </div>`;
}

function describeUncertainty({ interval, prediction_set: labels }) {
  if (interval) return html`Interval: <strong>${interval.map(formatNumber).join(" to ")}</strong>`;
  if (!labels.length) return html`Prediction set: <strong>empty</strong>, as the model is unsure of this row`;
  return html`Prediction set: <strong>${labels.join(" or ")}</strong>`;
}

function renderProfile({ cluster, distance, version: versionNumber }, version) {
  const profile =
    version?.version === versionNumber ? describeProfile(getDefaultClustering(version)?.profiles[cluster]) : "";
  return html`<p id="cluster">
    ${formatNumber(distance)} from its centre. ${profile ? `In this cluster: ${profile}.` : ""}
  </p>`;
}

function renderAssignment({ cluster, label, distance }) {
  const name = label === null ? cluster : `${cluster}, mostly ${label}`;
  return html`<p id="cluster" class="muted">Nearest cluster: ${name}, at a distance of ${formatNumber(distance)}.</p>`;
}
