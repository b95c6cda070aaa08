// What a version learned: its figures against the baseline, its warnings and its important features.
import { formatCount, formatDecimal, formatNumber, formatPercent, formatQuantity } from "../format.js";
import { html, nothing } from "../lit.js";
import { rewriteMessage } from "../messages.js";
import { getNumberTableClass, renderBars, renderFigures, renderTable } from "./charts.js";
import { limitItems } from "./controls.js";

const MAX_LISTED_ITEMS = 8;
const MAX_PROFILE_FEATURES = 3;
const SCORES = [
  ["accuracy", "Accuracy", formatPercent],
  ["log_loss", "Log loss", formatDecimal],
  ["roc_auc", "ROC AUC", formatDecimal],
  ["rmse", "RMSE", formatNumber],
  ["mae", "Mean absolute error", formatNumber],
  ["r2", "R²", formatDecimal],
];

export function getDefaultClustering({ default_k: k, metrics }) {
  return metrics.kmeans[k] && { k, ...metrics.kmeans[k] };
}

// The leading figure is first, and the loss second.
export function listFigures(version) {
  const { test, baseline, network } = version.metrics;
  if (version.data.task === "cluster") {
    const { k, silhouette } = getDefaultClustering(version) ?? {};
    return [
      k && { name: "Clusters", value: k },
      silhouette && { name: "Silhouette", value: formatDecimal(silhouette) },
    ].filter(Boolean);
  }
  const scores = test ?? { accuracy: network.test_accuracy, log_loss: network.test_loss }; // Format 1 has no `test`.
  return SCORES.filter(([key]) => Number.isFinite(scores[key])).map(([key, name, format]) => ({
    name,
    value: format(scores[key]),
    note: Number.isFinite(baseline?.[key]) ? `baseline ${format(baseline[key])}` : undefined,
  }));
}

// `key` is unique in the page. `decision` is shown below the warnings.
export function renderSummary(key, version, decision) {
  const { data, metrics, warnings } = version;
  const baseline = data.task === "regression" ? "the mean" : "how common each class is";
  return html`${renderFigures(listFigures(version))}
    ${
      metrics.baseline
        ? html`<p class="muted">
            Measured on rows that were held out. The baseline ignores the features, and predicts ${baseline}.
          </p>`
        : nothing
    }
    ${warnings.map(({ message }) => html`<p class="notice warning">${rewriteMessage(message)}</p>`)} ${decision}
    <div class="columns">
      ${data.task === "cluster" ? renderClusters(getDefaultClustering(version)) : renderImportance(key, version)}
      <div>
        <h3>Data</h3>
        ${renderData(key, data)}
      </div>
    </div>`;
}

// `liveName` names the version that was live when this one was trained.
export function renderComparison({ comparison }, task, liveName) {
  const rows = [
    ["The new table", comparison?.new_rows],
    ["The earlier table", comparison?.live_rows],
  ]
    .filter(([, losses]) => losses)
    .map(([name, { candidate, live }]) => [name, formatNumber(candidate), formatNumber(live)]);
  if (!rows.length) return nothing;
  const headings = [`${getLossName(task)} (lower is better)`, "This version", liveName];
  return html`<div class="comparison">
    ${renderTable(`Compared with: ${liveName}`, headings, rows, getNumberTableClass)}
  </div>`;
}

export function describeProfile(profile = {}) {
  const formatValue = (value) => {
    if (typeof value === "boolean") return value ? "yes" : "no";
    return typeof value === "number" ? formatNumber(value) : value;
  };
  return Object.entries(profile)
    .slice(0, MAX_PROFILE_FEATURES)
    .map(([name, { value, share, overall }]) =>
      share === null
        ? `${name} ${formatValue(value)} (overall ${formatValue(overall)})`
        : `${name} is ${formatValue(value)} in ${formatPercent(share)} (overall ${formatPercent(overall)})`,
    )
    .join("; ");
}

const getLossName = (task) => (task === "regression" ? "RMSE" : "Log loss");

function renderImportance(key, { data, metrics }) {
  const entries = Object.entries(metrics.importance).sort(([, a], [, b]) => b - a);
  if (!entries.length) return nothing;
  const [shownEntries, toggle] = limitItems(`${key}/importance`, entries, MAX_LISTED_ITEMS, "features");
  const format = data.task === "regression" ? formatNumber : formatDecimal;
  return html`<figure class="importance">
    <h3>Important features</h3>
    ${renderBars(shownEntries.map(([name, value]) => ({ name, value: Math.max(value, 0), text: format(value) })))}
    <figcaption>${getLossName(data.task)} rises this much when the feature's values are shuffled.</figcaption>
    ${toggle}
  </figure>`;
}

function renderClusters(clustering) {
  if (!clustering) return nothing;
  const rows = clustering.sizes.map((size, index) => [
    index,
    formatCount(size),
    describeProfile(clustering.profiles[index]),
  ]);
  const getClass = (columnIndex) => (columnIndex === 2 ? "wrap" : "number");
  return html`<div>
    <h3>Clusters</h3>
    ${renderTable("Clusters", ["Cluster", "Rows", "Profile"], rows, getClass)}
  </div>`;
}

function renderData(key, { rows, features, target, skipped, left_out: leftOutRows, ignored }) {
  const [shownIgnored, toggle] = limitItems(`${key}/ignored`, ignored, MAX_LISTED_ITEMS, "ignored columns");
  const size = `${formatQuantity(rows, "row")} and ${formatQuantity(features.length, "feature")}`;
  const notes = [
    target ? `${size}, to predict ${target}` : size,
    ...(skipped ? [`Skipped ${formatQuantity(skipped, "row")} with a missing target or measurement`] : []),
    ...leftOutRows.map(({ row, reason }) => `Left out row ${row}: ${reason}`),
    ...shownIgnored.map(({ column, reason }) => `Ignored ${column || "a column"}: ${rewriteMessage(reason)}`),
  ];
  return html`<ul class="notes">
      ${notes.map((note) => html`<li>${note}</li>`)}
    </ul>
    ${toggle}`;
}
