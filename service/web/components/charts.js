// Bars, figures and tables in plain HTML, which screen readers and a search of the page can read.
import { html, nothing } from "../lit.js";

// Each of `bars` has a `name`, a `value`, its `text`, and perhaps a `classIndex`. The axis includes `range`.
export function renderBars(bars, range = [0, 0]) {
  const values = [...range, ...bars.map(({ value }) => value)];
  const low = Math.min(...values);
  const span = Math.max(...values) - low || 1;
  const renderBar = ({ name, value, text, classIndex }) =>
    html`<li>
      <span>${name}</span>
      <span
        class="track"
        style="--start: ${(Math.min(value, 0) - low) / span}; --size: ${Math.abs(value) / span}; --zero: ${-low / span}"
      >
        <span class=${value < 0 ? "negative" : nothing} data-class=${classIndex ?? nothing}></span>
      </span>
      <span class="number">${text}</span>
    </li>`;
  return html`<ul class="bars ${low < 0 ? "signed" : ""}">
    ${bars.map(renderBar)}
  </ul>`;
}

// Each of `figures` has a `name`, a `value` and perhaps a `note`.
export const renderFigures = (figures) =>
  html`<dl class="figures">
    ${figures.map(
      ({ name, value, note }) =>
        html`<div>
          <dt>${name}</dt>
          <dd>${value}</dd>
          ${note ? html`<dd class="muted">${note}</dd>` : nothing}
        </div>`,
    )}
  </dl>`;

// `getClass(columnIndex)` styles a column.
export function renderTable(label, headings, rows, getClass = () => undefined) {
  const renderRow = (cells) =>
    html`<tr>
      ${cells.map((cell, index) => html`<td class=${getClass(index) ?? nothing}>${cell}</td>`)}
    </tr>`;
  return html`<div class="scroll" role="region" aria-label=${label} tabindex="0">
    <table>
      <thead>
        <tr>
          ${headings.map((heading, index) => html`<th class=${getClass(index) ?? nothing}>${heading}</th>`)}
        </tr>
      </thead>
      <tbody>
        ${rows.map(renderRow)}
      </tbody>
    </table>
  </div>`;
}

export const getNumberTableClass = (columnIndex) => (columnIndex ? "number" : "wrap");

// `palette` is `class` or `cluster`.
export const renderLegendItem = (palette, group, text) =>
  html`<span
    >${palette === "class" ? html`<i data-class=${group}></i>` : html`<i data-cluster=${group}></i>`}${text}</span
  >`;
