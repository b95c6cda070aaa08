// The learning curves of the versions that the user chooses.
import { isExpanded, renderCheckbox, toggleExpanded } from "../components/controls.js";
import { renderPlot } from "../components/plot.js";
import { html, nothing } from "../lit.js";
import { scheduleRender, state } from "../state.js";

// Each of `entries` has a version's `number`, its `data` once loaded, and whether it `isCompared`.
export function renderCurves(entries) {
  const { comparedVersions } = state.selection;
  const onToggle = ({ target }) => target.open !== isExpanded("curves") && toggleExpanded("curves");
  const renderChoice = ({ number, isCompared }) =>
    renderCheckbox({
      label: `version ${number}`,
      isChecked: isCompared,
      onChange: (isChecked) => {
        comparedVersions.set(number, isChecked);
        scheduleRender();
      },
    });
  const versions = entries.filter(({ data, isCompared }) => data && isCompared).map(({ data }) => data);
  const hasNetwork = versions.some(({ curves }) => curves.network);
  const lines = versions
    .map((version) => ({
      ...version.curves[hasNetwork ? "network" : `kmeans.${version.default_k}`],
      name: `version ${version.version}`,
    }))
    .filter(({ steps }) => steps);
  const titles = hasNetwork
    ? { xTitle: "step (logarithmic)", yTitle: "loss" }
    : { xTitle: "iteration", yTitle: "distortion" };
  const plot = renderPlot("Learning curves", Plots.drawCurves, { ...titles, lines, logarithmic: hasNetwork });
  return html`<details id="curves" .open=${isExpanded("curves")} @toggle=${onToggle}>
    <summary>Learning curves</summary>
    <div class="fields">${entries.map(renderChoice)}</div>
    ${isExpanded("curves") && lines.length ? plot : nothing}
  </details>`;
}
