// The name of the model to train.
import { renderButton, renderTextField } from "../components/controls.js";
import { getFileStem } from "../components/files.js";
import { html, nothing } from "../lit.js";
import { DEFAULT_MODEL_NAME } from "../session.js";
import { state, updateState } from "../state.js";

const MAX_LENGTH = 63;

export const isValidModelName = (name) => /^[a-z0-9][a-z0-9_-]*$/.test(name) && name.length <= MAX_LENGTH;

// What the user typed, or else the file's name, or else the selected model's.
export function getModelName({ model }) {
  const { modelName, file } = state.training;
  return modelName ?? (file ? toModelName(getFileStem(file)) : (model?.name ?? DEFAULT_MODEL_NAME));
}

export function toModelName(text) {
  if (isValidModelName(text)) return text;
  const unaccentedText = text.normalize("NFKD").replace(/\p{M}/gu, "");
  const words = unaccentedText.toLowerCase().match(/[a-z0-9][a-z0-9_]*/g) ?? ["model"];
  return words.join("-").slice(0, MAX_LENGTH);
}

const setModelName = (modelName) => updateState(state.training, { modelName, isNameSubmitted: false, error: null });

export const renderNameField = (name) =>
  renderTextField({
    id: "train-model",
    label: "Model name",
    value: name,
    errorId: isValidModelName(name) ? undefined : "train-model-help",
    onChange: setModelName,
  });

export function renderNameHelp({ models, model }, name) {
  const renderSuggestion = (label, suggestion) => renderButton({ label, onClick: () => setModelName(suggestion) });
  if (!isValidModelName(name)) {
    return html`<p id="train-model-help" class="field-error">
      Model name takes up to ${MAX_LENGTH} lower-case letters, digits, hyphens and underscores.
      ${renderSuggestion(`Use ${toModelName(name)}`, toModelName(name))}
    </p>`;
  }
  const { file } = state.training;
  let effect = models.some((other) => other.name === name)
    ? `Train adds a version to ${name}.`
    : "Train creates a model.";
  if (!file && name === DEFAULT_MODEL_NAME) effect += " With no table, it learns from Fisher's flowers.";
  const canRetrain = file && model && model.name !== name;
  return html`<p id="train-model-help" class="muted">
    ${effect} ${canRetrain ? renderSuggestion(`Retrain ${model.name} instead`, model.name) : nothing}
  </p>`;
}
