// Train: a table, its preview, and the settings of a new version.
import { isPending, runAction } from "../actions.js";
import { RequestError, sendRequest } from "../api.js";
import { createOptions, handleSubmit, renderButton, renderCheckbox } from "../components/controls.js";
import {
  getFileId,
  renderFilePicker,
  renderReadingSettings,
  renderSetting,
  renderSettingsPanel,
} from "../components/files.js";
import { renderError, renderTokenPrompt } from "../components/notices.js";
import { html, nothing } from "../lit.js";
import { useQuery } from "../queries.js";
import { DEFAULT_MODEL_NAME } from "../session.js";
import { state, updateState } from "../state.js";
import { createColumnSettings, getColumnName, renderColumns, resetColumns } from "./columns.js";
import { renderJobs } from "./jobs.js";
import { getModelName, isValidModelName, renderNameField, renderNameHelp, toModelName } from "./model-name.js";

const PREVIEW_DELAY_MILLISECONDS = 250;
const TASKS = createOptions(["classification", "regression", "cluster"]);
const RECIPES = createOptions(["auto", "tuned", "classic"]);
const PROMOTION_MODES = createOptions(["always", "never"]);

export function renderTrainSection(session) {
  const { training, job } = state;
  const { file, options } = training;
  const modelName = getModelName(session);
  const query = createQuery();
  const hasPreview = file && session.isAdministrator;
  const preview = hasPreview ? usePreview(session, toModelName(modelName), query) : {};
  const problem = preview.isCurrent && preview.data.problem ? { message: preview.data.problem } : undefined;
  const error = training.error ?? preview.error ?? problem;
  const hasOwnActiveJob = session.isAdministrator && job?.originModel !== undefined && !job.isFinished;

  const prompt = "Choose or drop a table to learn from";
  const clearError = () => updateState(training, { error: null });
  return html`<form @submit=${handleSubmit(() => submitJob(modelName, query))} @input=${clearError}>
      ${renderFilePicker({ id: "train-file", file, prompt, onChoose: chooseFile })}
      ${session.isAdministrator ? nothing : renderTokenHelp(file)}
      ${renderReadingSettings("train", options, error?.message)}
      ${hasPreview ? renderColumns(preview, query.target) : nothing}
      <div class="fields">
        ${renderNameField(modelName)} ${renderTargetSettings(preview.data)}
        ${renderSetting("train", options, "promote", { choices: PROMOTION_MODES, defaultText: "unless it is worse" })}
        ${renderButton({ label: "Train", isPrimary: true, isBusy: isPending("train") || hasOwnActiveJob })}
      </div>
      ${renderNameHelp(session, modelName)} ${renderMoreSettings(preview.data, error?.message)} ${renderError(error)}
    </form>
    ${isPending("train") ? html`<p class="notice" role="status">Sending the table…</p>` : renderJobs(session)}`;
}

// A corrected file keeps the choices. Another table loses them, the last outcome, and a name that a job has used.
function chooseFile(file) {
  const { training, job } = state;
  if (training.file && file.name !== training.file.name) {
    resetColumns();
    training.options.task = undefined;
    if (training.isNameSubmitted) training.modelName = null;
    if (job?.isFinished) updateState(state, { job: null });
  }
  updateState(training, { file, error: null });
}

function createQuery() {
  const { options, keepsNa } = state.training;
  const target = options.task === "cluster" ? undefined : options.target;
  return {
    ...options,
    target,
    missing_values: options.missing_values ?? (keepsNa ? "" : undefined),
    ...createColumnSettings(target),
  };
}

// A retrain inherits the live version's columns, so that is a parameter too.
function usePreview({ models }, modelName, settings) {
  const { file } = state.training;
  const query = { ...settings, promote: undefined };
  const load = (signal) => sendRequest("POST", `models/${modelName}/preview`, { query, body: file, signal });
  const parameters = [modelName, models.find(({ name }) => name === modelName)?.live, query];
  return useQuery(`preview/${getFileId(file)}`, parameters, load, { delay: PREVIEW_DELAY_MILLISECONDS });
}

function submitJob(modelName, query) {
  const { training, selection } = state;
  if (!isValidModelName(modelName)) {
    document.getElementById("train-model").focus();
    return;
  }
  const submit = async () => {
    if (!training.file && modelName !== DEFAULT_MODEL_NAME) throw new RequestError("Choose a table first.");
    const request = { query: { ...query, wait: false }, body: training.file ?? undefined };
    const { id } = await sendRequest("POST", `models/${modelName}/train`, request);
    training.isNameSubmitted = true;
    updateState(state, { job: { id, originModel: selection.modelName } });
  };
  training.error = null;
  runAction("train", submit, ({ error }) => updateState(training, { error }));
}

const renderTokenHelp = (file) =>
  html`${renderTokenPrompt(file ? "see its columns and train" : "train")}
    <p class="muted">
      Whoever runs the server gets it from <code>iris-service token</code>. This tab keeps it until you close the tab or
      clear the field.
    </p>`;

const listColumnOptions = (preview) =>
  preview?.columns.map((column, index) => [column.reference, getColumnName(column, index)]) ?? [];

function renderTargetSettings(preview) {
  const { options } = state.training;
  const formatDefault = (name, value) => (options[name] === undefined && value ? `${value} (inferred)` : "inferred");
  const target = preview?.columns.find(({ role }) => role === "target");
  const targetField = renderSetting("train", options, "target", {
    choices: listColumnOptions(preview),
    defaultText: target ? formatDefault("target", target.name) : "choose a column",
  });
  return html`${preview && options.task !== "cluster" ? targetField : nothing}
  ${renderSetting("train", options, "task", { choices: TASKS, defaultText: formatDefault("task", preview?.task) })}`;
}

function renderMoreSettings(preview, message) {
  const { training } = state;
  const { options } = training;
  const splitChoices = [["", "none"], ...listColumnOptions(preview)];
  const controls = [
    renderSetting("train", options, "recipe", { choices: RECIPES, defaultText: "default" }),
    renderSetting("train", options, "k"),
    renderSetting("train", options, "group", { choices: splitChoices, defaultText: "as before" }),
    renderSetting("train", options, "time", { choices: splitChoices, defaultText: "as before" }),
    renderSetting("train", options, "missing_values", { defaultText: "NA, null, ?" }),
    renderCheckbox({
      label: "Keep NA as a value",
      isChecked: training.keepsNa,
      onChange: (keepsNa) => updateState(training, { keepsNa }),
    }),
  ];
  return renderSettingsPanel("More settings", ["recipe", "k", "group", "time", "missing_values"], message, controls);
}
