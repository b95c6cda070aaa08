// Form controls. Each shows the value that it is given, and reports a change.
// They listen for `input`, which precedes `change`: a render between the two would restore the old value.
import { formatCount } from "../format.js";
import { html, live, nothing } from "../lit.js";
import { scheduleRender, state } from "../state.js";

// `options` holds pairs of a value, of any type, and its text.
export function renderSelect({ id, ariaLabel, options, value, onChange }) {
  const renderOption = ([optionValue, text]) => html`<option .selected=${live(optionValue === value)}>${text}</option>`;
  return html`<select
    id=${id ?? nothing}
    aria-label=${ariaLabel ?? nothing}
    @input=${({ target }) => onChange(options[target.selectedIndex][0])}
  >
    ${options.map(renderOption)}
  </select>`;
}

export const createOptions = (values) => values.map((value) => [value, value]);

const renderField = (id, label, control) => html`<div class="field"><label for=${id}>${label}</label>${control}</div>`;

export const renderSelectField = ({ label, ...properties }) =>
  renderField(properties.id, label, renderSelect(properties));

export const renderInlineSelect = ({ label, ...properties }) =>
  html`<div class="inline"><label for=${properties.id}>${label}</label>${renderSelect(properties)}</div>`;

export const renderInput = ({ id, ariaLabel, type = "text", value, onChange, placeholder, inputMode, errorId }) =>
  html`<input
    id=${id ?? nothing}
    type=${type}
    .value=${live(value ?? "")}
    placeholder=${placeholder ?? nothing}
    inputmode=${inputMode ?? nothing}
    aria-label=${ariaLabel ?? nothing}
    aria-invalid=${Boolean(errorId)}
    aria-describedby=${errorId ?? nothing}
    autocomplete="off"
    autocapitalize="none"
    spellcheck="false"
    @input=${({ target }) => onChange(target.value)}
  />`;

export const renderTextField = ({ label, ...properties }) => renderField(properties.id, label, renderInput(properties));

export const renderCheckbox = ({ label, ariaLabel, isChecked, onChange }) =>
  html`<label class="inline">
    <input
      type="checkbox"
      aria-label=${ariaLabel ?? nothing}
      .checked=${live(isChecked)}
      @input=${({ target }) => onChange(target.checked)}
    />${label}
  </label>`;

// A button that `isBusy` keeps the keyboard's focus, which a disabled one would lose. Without `onClick` it submits.
export function renderButton({ label, ariaLabel, onClick, isPrimary, isBusy = false, isExpanded }) {
  return html`<button
    type=${onClick ? "button" : "submit"}
    class=${isPrimary ? "primary" : nothing}
    aria-label=${ariaLabel ?? nothing}
    aria-disabled=${isBusy}
    aria-expanded=${isExpanded ?? nothing}
    @click=${(event) => (isBusy ? event.preventDefault() : onClick?.())}
  >
    ${label}
  </button>`;
}

export const handleSubmit = (submit) => (event) => {
  event.preventDefault();
  submit();
};

export const isExpanded = (key) => state.selection.expandedKeys.has(key);

export function toggleExpanded(key) {
  const { expandedKeys } = state.selection;
  if (!expandedKeys.delete(key)) expandedKeys.add(key);
  scheduleRender();
}

// Returns the first `maxCount` of `items`, or all of them, and the button that switches between the two.
export function limitItems(key, items, maxCount, pluralNoun) {
  if (items.length <= maxCount) return [items, nothing];
  const label = isExpanded(key) ? `Show fewer ${pluralNoun}` : `Show all ${formatCount(items.length)} ${pluralNoun}`;
  const button = renderButton({ label, isExpanded: isExpanded(key), onClick: () => toggleExpanded(key) });
  return [isExpanded(key) ? items : items.slice(0, maxCount), html`<p>${button}</p>`];
}
