// A drift report, of a file or of traffic.
import { formatDecimal, formatPercent } from "../format.js";
import { html, nothing, repeat } from "../lit.js";
import { limitItems } from "./controls.js";

const MAX_DRIFTED_COLUMNS = 12;

// `observedName` names the rows that are compared. Drifted columns come first, and at least `minCount` are shown.
export function renderDriftReport(key, model, report, observedName, minCount) {
  const columns = Object.entries(report.features).map(([name, column]) => ({
    ...column,
    name,
    key: `feature ${name}`,
  }));
  const predictionName = model.positive_class === null ? "The prediction" : `Probability of ${model.positive_class}`;
  if (report.prediction) {
    columns.unshift({ ...report.prediction, name: html`<em>${predictionName}</em>`, key: "prediction" });
  }
  const driftedColumns = columns.filter(({ drifted }) => drifted).sort((a, b) => b.score - a.score);
  const orderedColumns = [...driftedColumns, ...columns.filter(({ drifted }) => !drifted)];
  const maxCount = Math.max(minCount, Math.min(driftedColumns.length, MAX_DRIFTED_COLUMNS));
  const [shownColumns, toggle] = limitItems(key, orderedColumns, maxCount, "columns");
  const legend = html`<p class="legend">
    <span><i class="training"></i>Training</span><span><i class="observed"></i>${observedName}</span>
  </p>`;
  return html`<p class="notice ${report.drifted ? "warning" : ""}">${report.reason}</p>
    ${shownColumns.length ? legend : nothing}
    <div class="histograms">${repeat(shownColumns, (column) => column.key, renderHistogram)}</div>
    ${toggle}`;
}

function renderHistogram({ name, drifted, score, bins }) {
  const usedBins = bins.filter(({ training, observed }) => training || observed);
  const maxShare = Math.max(...usedBins.flatMap(({ training, observed }) => [training, observed]));
  const renderBin = (bin) =>
    html`<li>
      <span>${bin.name}</span>
      <span class="pair">
        <span class="training" style="--size: ${bin.training / maxShare}"></span>
        <span class="observed" style="--size: ${bin.observed / maxShare}"></span>
      </span>
      <span class="number">${formatPercent(bin.training)} → ${formatPercent(bin.observed)}</span>
    </li>`;
  return html`<figure class="histogram">
    <figcaption>
      <strong>${name}</strong> ${drifted ? html`<span class="badge warning">drifted</span>` : nothing}
      <span>score ${formatDecimal(score)}</span>
    </figcaption>
    <ul class="bars">
      ${usedBins.map(renderBin)}
    </ul>
  </figure>`;
}
