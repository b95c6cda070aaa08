// Choosing a table, and the settings that say how to read it.
import { html, live, noChange } from "../lit.js";
import { rewriteMessage, SETTING_LABELS } from "../messages.js";
import { updateState } from "../state.js";
import { createOptions, renderSelectField, renderTextField } from "./controls.js";

const READING_CHOICES = {
  separator: ["comma", "semicolon", "tab", "pipe", "space"],
  decimal: ["point", "comma"],
  date_order: ["dmy", "mdy"],
  header: null,
  sheet: null,
  encoding: null,
};
const READING_SETTINGS = Object.keys(READING_CHOICES);

const fileIds = new WeakMap();
let fileCount = 0;

// For a query's parameters. A file that is chosen again gets another.
export function getFileId(file) {
  if (!fileIds.has(file)) fileIds.set(file, ++fileCount);
  return fileIds.get(file);
}

export const getFileStem = ({ name }) => name.replace(/(\.[^.]*)?(\.gz)?$/i, "");

// The input covers the drop zone. It is emptied after each choice, or choosing a corrected file would raise no event.
export function renderFilePicker({ id, file, prompt, onChoose }) {
  const onChange = ({ target }) => {
    const [chosenFile] = target.files;
    target.value = "";
    if (chosenFile) onChoose(chosenFile);
  };
  const onDrag = (event) => {
    event.preventDefault();
    event.currentTarget.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop" && event.dataTransfer.files.length) onChoose(event.dataTransfer.files[0]);
  };
  return html`<label class="drop" @dragover=${onDrag} @dragleave=${onDrag} @drop=${onDrag}>
    <strong>${file?.name ?? prompt}</strong>
    <span class="muted">${file ? "Choose or drop another file" : "CSV, Excel, Parquet or JSON"}</span>
    <input type="file" id=${id} @change=${onChange} />
  </label>`;
}

// A control for one of `options`, which are sent as the query. With no `choices` it takes text.
export function renderSetting(idPrefix, options, name, { choices, defaultText = "automatic" } = {}) {
  const properties = { id: `${idPrefix}-${name}`, label: SETTING_LABELS[name], value: options[name] };
  return choices
    ? renderSelectField({
        ...properties,
        options: [[undefined, defaultText], ...choices],
        onChange: (value) => updateState(options, { [name]: value }),
      })
    : renderTextField({
        ...properties,
        placeholder: defaultText,
        onChange: (text) => updateState(options, { [name]: text || undefined }),
      });
}

// It is open while `message` names one of `settingNames`. Otherwise the user opens and closes it.
export function renderSettingsPanel(title, settingNames, message, controls) {
  const text = rewriteMessage(message ?? "");
  const isNamed = settingNames.some((name) => text.includes(SETTING_LABELS[name]));
  return html`<details .open=${isNamed ? live(true) : noChange}>
    <summary>${title}</summary>
    <div class="fields">${controls}</div>
  </details>`;
}

export function renderReadingSettings(idPrefix, options, message) {
  const controls = Object.entries(READING_CHOICES).map(([name, values]) =>
    renderSetting(idPrefix, options, name, { choices: values && createOptions(values) }),
  );
  return renderSettingsPanel("How to read the file", READING_SETTINGS, message, controls);
}
