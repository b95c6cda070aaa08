// A table's preview, and the user's choices for its columns.
import { renderTable } from "../components/charts.js";
import { createOptions, limitItems, renderButton, renderCheckbox, renderSelect } from "../components/controls.js";
import { renderResult } from "../components/notices.js";
import { formatPercent, formatQuantity } from "../format.js";
import { html, nothing, repeat } from "../lit.js";
import { rewriteMessage } from "../messages.js";
import { state, updateState } from "../state.js";

const MAX_LISTED_COLUMNS = 30;
const TYPES = createOptions(["number", "category", "boolean", "datetime"]);

export const getColumnName = ({ name }, index) => name || `(column ${index + 1})`;

export function resetColumns() {
  Object.assign(state.training.options, { target: undefined, group: undefined, time: undefined });
  updateState(state.training, { columnChoices: new Map(), error: null });
}

// The settings `ignore` and `types`. A column with a type is a feature, even if it would have been ignored.
export function createColumnSettings(targetReference) {
  const choices = [...state.training.columnChoices].filter(([reference]) => reference !== targetReference);
  return {
    ignore: choices.filter(([, { isUsed }]) => !isUsed).map(([reference]) => reference),
    types: choices.filter(([, { isUsed }]) => isUsed).map(([reference, { type }]) => `${reference}=${type}`),
  };
}

export function renderColumns({ data, error, isCurrent }, targetReference) {
  if (!data) return error ? nothing : html`<p class="muted" role="status">Reading the table…</p>`;
  const { columnChoices, options } = state.training;
  const [columns, toggle] = limitItems("columns", data.columns, MAX_LISTED_COLUMNS, "columns");
  const isTarget = ({ reference, role }) =>
    targetReference === undefined ? role === "target" && !columnChoices.has(reference) : reference === targetReference;
  const hasChoices = columnChoices.size || options.target || options.group || options.time;
  const firstRows = data.first_rows.map((cells) => cells.slice(0, columns.length));
  const content = html`<h3>The first of ${formatQuantity(data.rows, "row")}</h3>
    ${renderTable("The first rows", columns.map(getColumnName), firstRows)}
    <div class="bar">
      <h3>${formatQuantity(data.columns.length, "column")}</h3>
      ${hasChoices ? renderButton({ label: "Reset columns", onClick: resetColumns }) : nothing}
    </div>
    <table id="columns">
      <thead>
        <tr>
          <th>Use</th>
          <th>Column</th>
          <th>Type</th>
          <th class="number">Missing</th>
          <th>Role</th>
        </tr>
      </thead>
      <tbody>
        ${repeat(
          columns,
          ({ reference }) => reference,
          (column, index) => renderColumn(column, index, isTarget(column)),
        )}
      </tbody>
    </table>
    ${toggle}`;
  return renderResult("preview", !isCurrent, content);
}

function renderColumn(column, index, isTarget) {
  const { training } = state;
  const name = getColumnName(column, index);
  const role = column.role ?? (column.reason ? "ignored" : "feature");
  const choice = training.columnChoices.get(column.reference) ?? { isUsed: role === "feature", type: column.type };
  const onChange = (changes) => {
    training.columnChoices.set(column.reference, { ...choice, ...changes });
    updateState(training, { error: null });
  };
  const checkbox = renderCheckbox({
    ariaLabel: `Use ${name}`,
    isChecked: choice.isUsed,
    onChange: (isUsed) => onChange({ isUsed }),
  });
  const select = renderSelect({
    ariaLabel: `Type of ${name}`,
    options: TYPES,
    value: choice.type,
    onChange: (type) => onChange({ type, isUsed: true }),
  });
  // With no target yet, the server assigns no roles, so they follow from the choices.
  const shownRole = isTarget ? "target" : (column.role ?? (choice.isUsed ? "feature" : "ignored"));
  const reason = shownRole === "ignored" && column.reason ? `: ${rewriteMessage(column.reason)}` : "";
  return html`<tr data-role=${shownRole}>
    <td>${isTarget ? nothing : checkbox}</td>
    <th scope="row">${name}</th>
    <td>${isTarget ? column.type : select}</td>
    <td class="number">${formatPercent(column.missing)}</td>
    <td>${shownRole}${reason}</td>
  </tr>`;
}
