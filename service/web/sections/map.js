// The decision regions over two features, with the answered row marked.
import { sendRequest } from "../api.js";
import { renderLegendItem } from "../components/charts.js";
import { renderError, renderResult } from "../components/notices.js";
import { renderPlot } from "../components/plot.js";
import { formatFeature } from "../format.js";
import { html, nothing } from "../lit.js";
import { useQuery } from "../queries.js";

const MAX_GRID_SIZE = 90;
const MAX_GRID_VALUES = 100_000;
const MAX_LISTED_FEATURES = 4;
const GRID_DELAY_MILLISECONDS = 50;

export function renderMap(answer, version) {
  const { model, row } = answer.data;
  const { plane, ranges: featureRanges } = version.data;
  const isNumeric = model.features.every((name) => model.types[name] === "number" && typeof row[name] === "number");
  if (
    model.task === "regression" ||
    !isNumeric ||
    !plane.length ||
    !plane.every((name) => model.features.includes(name))
  )
    return nothing;

  const [xName, yName] = plane;
  const ranges = [xName, yName].map((name) =>
    name === undefined ? [-1, 1] : computeAxisRange(featureRanges[name], row[name]),
  );
  const fixedValues = model.features.filter((name) => !plane.includes(name)).map((name) => [name, row[name]]);
  const load = async (signal) => ({
    model,
    plane,
    ranges,
    fixedValues,
    grid: await scoreGrid(model, row, plane, ranges, signal),
  });
  const parameters = [model.live, plane, ranges, fixedValues];
  const { data, error, isCurrent } = useQuery(`map/${model.name}`, parameters, load, {
    delay: GRID_DELAY_MILLISECONDS,
  });
  const isStale = !(isCurrent && answer.isCurrent);
  return html`<div>
    ${renderError(error)}${data ? renderResult("map", isStale, renderRegions(data, row)) : nothing}
  </div>`;
}

function renderRegions({ model, plane: [xName, yName], ranges, fixedValues, grid }, row) {
  const palette = model.classes.length ? "class" : "cluster";
  const groups = [...new Set(grid.groups.flat())].sort((a, b) => a - b);
  const plot = renderPlot("The decision regions, with this row marked", Plots.drawMap, {
    palette,
    xTitle: formatFeature(model, xName),
    yTitle: yName === undefined ? "" : formatFeature(model, yName),
    ranges,
    grid,
    selectedPoint: [row[xName], yName === undefined ? 0 : row[yName]],
  });
  return html`<figure>
    ${plot}
    <p class="legend">
      ${groups.map((group) => renderLegendItem(palette, group, model.classes[group] ?? `cluster ${group}`))}
    </p>
    <figcaption>The dot is this row. ${describeFixedValues(fixedValues)}</figcaption>
  </figure>`;
}

function computeAxisRange({ low, high }, value) {
  const nonzeroHigh = low === high ? low + Math.abs(low) + 1 : high;
  return [Math.min(low, value), Math.max(nonzeroHigh, value)];
}

function describeFixedValues(fixedValues) {
  if (!fixedValues.length) return "";
  if (fixedValues.length > MAX_LISTED_FEATURES)
    return `Regions with the other ${fixedValues.length} features fixed as set.`;
  return `Regions with ${fixedValues.map(([name, value]) => `${name} fixed at ${value}`).join(", ")}.`;
}

// Tensors keep the request and the response small for a grid of thousands of rows.
async function scoreGrid({ name: modelName, live, features, classes }, row, plane, ranges, signal) {
  const size = Math.min(MAX_GRID_SIZE, Math.floor(Math.sqrt(MAX_GRID_VALUES / features.length)));
  const [xValues, yValues] = ranges.map(([low, high]) =>
    Array.from({ length: size }, (_, index) => low + ((high - low) * (index + 0.5)) / size),
  );
  const createRow = (x, y) => features.map((name) => [x, y][plane.indexOf(name)] ?? row[name]);
  const data = yValues.flatMap((y) => xValues.flatMap((x) => createRow(x, y)));
  const body = {
    inputs: [{ name: "grid", datatype: "FP64", shape: [size * size, features.length], data }],
    outputs: [{ name: classes.length ? "label" : "cluster" }],
  };
  const { outputs } = await sendRequest("POST", `v2/models/${modelName}/versions/${live}/infer`, { body, signal });
  const groups = outputs[0].data.map((output) => (classes.length ? classes.indexOf(output) : output));
  return { x: xValues, y: yValues, groups: yValues.map((_, index) => groups.slice(index * size, (index + 1) * size)) };
}
