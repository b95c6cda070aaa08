// Score: a file is returned with its predictions appended.
import { sendRequest } from "../api.js";
import { renderFigures, renderTable } from "../components/charts.js";
import { handleSubmit, renderButton, renderCheckbox, renderInlineSelect } from "../components/controls.js";
import { renderDriftReport } from "../components/drift.js";
import { getFileStem, renderFilePicker, renderReadingSettings } from "../components/files.js";
import { renderError, renderResult, renderTokenPrompt } from "../components/notices.js";
import { formatCount } from "../format.js";
import { html, nothing } from "../lit.js";
import { useQuery } from "../queries.js";
import { state, updateState } from "../state.js";
import { downloadFile, readScoredFile } from "./scored-file.js";

const ACTIONS = [
  ["predict", "predictions"],
  ["cluster", "clusters"],
];

let requestCount = 0;

export function renderScoreSection(session) {
  const { model } = session;
  const { scoring, selection } = state;
  const { options } = scoring;
  const request = selection.scoringRequest;
  const result = request?.file ? useScoredFile(request) : {};
  const isBusy = Boolean(request?.file) && !result.data && !result.error;
  const action = { classification: scoring.action, regression: "predict", cluster: "cluster" }[model.task];

  const submit = () => {
    const { file } = scoring;
    updateState(selection, { scoringRequest: { id: ++requestCount, file, model, action, options: { ...options } } });
  };
  const onChoose = (file) => {
    scoring.file = file;
    submit();
  };
  const renderOption = (label, name, value) =>
    renderCheckbox({
      label,
      isChecked: options[name] === value,
      onChange: (isChecked) => updateState(options, { [name]: isChecked ? value : undefined }),
    });
  const isStale = request?.model.live !== model.live;
  return html`<form @submit=${handleSubmit(submit)}>
      ${renderFilePicker({ id: "score-file", file: scoring.file, prompt: "Choose or drop a file to score", onChoose })}
      <div class="fields">
        ${model.task === "classification" ? renderActionField() : nothing}
        ${renderOption("Keep invalid rows", "invalid", "skip")}
        ${renderOption("Fill in missing cells", "missing", "impute")}
        ${renderButton({ label: "Score", isPrimary: true, isBusy })}
      </div>
      ${renderReadingSettings("score", options, result.error?.message)}
    </form>
    ${renderError(request && !request.file ? { message: "Choose a file first." } : result.error)}
    ${isBusy ? html`<p class="notice" role="status">Scoring ${request.file.name}…</p>` : nothing}
    ${result.data ? renderResult("scored", isStale, renderScoredFile(session, request, result.data)) : nothing}`;
}

function renderActionField() {
  const onChange = (action) => updateState(state.scoring, { action });
  return renderInlineSelect({
    id: "score-action",
    label: "Add",
    options: ACTIONS,
    value: state.scoring.action,
    onChange,
  });
}

// It is never retried, as a file counts as traffic.
function useScoredFile({ id, file, model, action, options }) {
  const load = async (signal) => {
    const request = { query: options, body: file, accept: "text/csv", isTraffic: true, signal };
    const response = await sendRequest("POST", `models/${model.name}/${action}`, request);
    const scoredFile = { ...(await readScoredFile(response)), name: `${getFileStem(file)}-scored.csv` };
    if (!signal.aborted && scoredFile.counts.scored) downloadFile(scoredFile);
    return scoredFile;
  };
  return useQuery(`scored file/${id}`, [], load, { retries: false });
}

function renderScoredFile(session, request, scoredFile) {
  const { name, counts, version, leftOutRows, headings, outputCount, firstRows, failures } = scoredFile;
  const unusualNote = counts.unusual ? "unlike the training rows" : undefined;
  const figures = [
    { name: "Scored rows", value: formatCount(counts.scored) },
    { name: "Failed", value: formatCount(counts.failed) },
    { name: "Unusual", value: formatCount(counts.unusual), note: unusualNote },
  ];
  const summary = html`<div class="bar" role="status">
      ${renderFigures(figures)}${renderButton({ label: `Download ${name}`, onClick: () => downloadFile(scoredFile) })}
    </div>
    ${leftOutRows ? html`<p class="notice">Left out totals or notes in row ${leftOutRows}.</p>` : nothing}
    ${counts.failed ? renderFailures(failures) : nothing}`;
  if (!counts.scored) return summary;

  const getClass = (columnIndex) => (columnIndex < outputCount ? "output" : undefined);
  return html`${summary}
    <h3>The first rows, from version ${version}</h3>
    ${renderTable("The first scored rows", headings, firstRows, getClass)}
    <h3>Drift</h3>
    <div id="file-drift">${renderFileDrift(session, request, version)}</div>`;
}

const renderFailures = (failures) =>
  html`<div class="notice warning">
    The file's error column has the cause of each failure.
    <ul class="notes">
      ${failures.map(({ rowNumber, message }) => html`<li>Row ${rowNumber}: ${message}</li>`)}
    </ul>
  </div>`;

function renderFileDrift({ isAdministrator }, { id, file, model, options }, version) {
  if (!isAdministrator) return renderTokenPrompt("compare this file with the training rows");
  const query = { ...options, missing: undefined, version };
  const load = (signal) => sendRequest("POST", `models/${model.name}/drift`, { query, body: file, signal });
  const { data, error } = useQuery(`file drift/${id}`, [], load);
  if (data) return renderDriftReport("file drift", model, data, "This file", 0);
  return error ? renderError(error) : html`<p class="muted">Comparing it with the training rows…</p>`;
}
