// A control for each feature of one row.
import { createOptions, renderCheckbox, renderInput, renderSelect } from "../components/controls.js";
import { formatFeature, hasAmbiguousComma, parseNumber } from "../format.js";
import { html, live, nothing, repeat } from "../lit.js";
import { scheduleRender, state } from "../state.js";

const SLIDER_STEPS = 20; // At least this many.
const MAX_UNSCROLLED_FEATURES = 8;
const OTHER_CATEGORY = Symbol();

// The row as JSON. Text that is not a number is sent as it is, so that the server's error names the field.
export function readRow(model) {
  const readValue = (name) => {
    const { value, isMissing } = getEntry(model, name);
    if (isMissing || value === "") return null;
    const number = model.types[name] === "number" ? parseNumber(value) : NaN;
    return Number.isFinite(number) ? number : value;
  };
  return Object.fromEntries(model.features.map((name) => [name, readValue(name)]));
}

// `fieldErrors` are the `details` of the server's error.
export function renderRowForm(model, ranges, fieldErrors) {
  const renderFeature = (name, index) => {
    const property = model.input_schema.properties[name];
    const entry = getEntry(model, name);
    const error = fieldErrors.find(({ field }) => field === name);
    const field = {
      id: `feature-${index}`,
      label: formatFeature(model, name),
      schema: property.anyOf?.[0] ?? property,
      range: Object.hasOwn(ranges, name) ? ranges[name] : undefined,
      entry,
      errorId: error && `feature-${index}-error`,
      onChange: (changes) => {
        state.selection.row.set(getEntryKey(model, name), { ...entry, isMissing: false, ...changes });
        scheduleRender();
      },
    };
    const isNullable = property.anyOf?.some(({ type }) => type === "null");
    const onMissingChange = (isMissing) => field.onChange({ isMissing });
    return html`<div class="feature ${entry.isMissing ? "missing" : ""}">
      <label for=${field.id}>${field.label}</label>
      ${
        isNullable
          ? renderCheckbox({
              label: "missing",
              ariaLabel: `${name} is missing`,
              isChecked: entry.isMissing,
              onChange: onMissingChange,
            })
          : nothing
      }
      <div class="control">${CONTROLS[model.types[name]](field)}</div>
      ${field.schema.description ? html`<p class="muted">${field.schema.description}</p>` : nothing}
      ${error ? renderFieldError(field, error) : nothing}
    </div>`;
  };
  const isLong = model.features.length > MAX_UNSCROLLED_FEATURES;
  return html`<div id="row-form" class=${isLong ? "long" : nothing} role="group" aria-label="Features">
    ${repeat(model.features, (name) => name, renderFeature)}
  </div>`;
}

// A new version keeps what was entered for each feature whose type is the same.
const getEntryKey = (model, name) => `${model.types[name]} ${name}`;

function getEntry(model, name) {
  const example = model.example[name];
  const value = { number: String(example), datetime: `${example}T00:00` }[model.types[name]] ?? example;
  return state.selection.row.get(getEntryKey(model, name)) ?? { value, isMissing: false };
}

const renderFieldError = ({ errorId, entry }, error) =>
  html`<p id=${errorId} class="field-error" role="alert">${describeError(entry, error)}</p>`;

function describeError({ value }, { message }) {
  if (!hasAmbiguousComma(value)) return `This field ${message}.`;
  return `The comma could mean two things: type ${value.replace(",", "")} or ${value.replace(",", ".")}.`;
}

const renderEntryInput = ({ id, entry, errorId, onChange }, overrides) =>
  renderInput({ id, errorId, value: entry.value, onChange: (value) => onChange({ value }), ...overrides });

// Browsers' own number inputs drop the comma of `1,4`, and a phone's decimal keypad has no minus sign.
function renderNumberControl(field) {
  const { label, range, entry, onChange } = field;
  const input = renderEntryInput(field, { inputMode: range?.low >= 0 ? "decimal" : undefined });
  return html`${range ? renderSlider(label, range, parseNumber(entry.value), onChange) : nothing}${input}`;
}

function renderSlider(label, { low, high, is_integer: isInteger }, value, onChange) {
  const exponent = Math.floor(Math.log10((high - low || 1) / SLIDER_STEPS));
  return html`<input
    type="range"
    aria-label="${label}, slider"
    min=${low}
    max=${high}
    step="1e${isInteger ? Math.max(exponent, 0) : exponent}"
    .value=${live(String(Number.isFinite(value) ? value : low))}
    @input=${({ target }) => onChange({ value: target.value })}
  />`;
}

// The schema lists only common categories, so any other can be typed.
function renderCategoryControl(field) {
  const { id, label, schema, entry, onChange } = field;
  if (!schema.examples.length) return renderEntryInput(field);
  const isTyped = entry.isTyped || !schema.examples.includes(entry.value);
  const select = renderSelect({
    id,
    options: [...createOptions(schema.examples), [OTHER_CATEGORY, "another value…"]],
    value: isTyped ? OTHER_CATEGORY : entry.value,
    onChange: (value) => onChange(value === OTHER_CATEGORY ? { isTyped: true } : { value, isTyped: false }),
  });
  const otherInput = renderEntryInput(field, { id: undefined, ariaLabel: `${label}, another value` });
  return html`${select}${isTyped ? otherInput : nothing}`;
}

function renderBooleanControl({ id, entry, onChange }) {
  const options = [
    [true, "yes"],
    [false, "no"],
  ];
  return renderSelect({ id, options, value: entry.value, onChange: (value) => onChange({ value }) });
}

const CONTROLS = {
  number: renderNumberControl,
  category: renderCategoryControl,
  boolean: renderBooleanControl,
  datetime: (field) => renderEntryInput(field, { type: "datetime-local" }),
};
