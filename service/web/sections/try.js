// Try: one row, and the live version's answer.
import { formatQuery, sendRequest } from "../api.js";
import { renderError } from "../components/notices.js";
import { html, nothing } from "../lit.js";
import { useQuery } from "../queries.js";
import { DEFAULT_MODEL_NAME, useVersion } from "../session.js";
import { state } from "../state.js";
import { renderAnswer, renderExplanation } from "./answer.js";
import { renderMap } from "./map.js";
import { readRow, renderRowForm } from "./row-form.js";

const EXPLANATION_DELAY_MILLISECONDS = 100;

export function renderTrySection({ model }) {
  const version = useVersion("live version", model.name, model.live);
  const row = readRow(model);
  const hasNetwork = model.task !== "cluster";
  const hasClusters = Boolean(version.data?.default_k);
  const action = hasNetwork ? "predict" : "cluster";

  // Each option is a request of its own, so that a version that cannot serve one still gives the others.
  function useScore(name, route, options, delay) {
    const query = { version: model.live, ...options };
    const load = async (signal) => {
      const result = await sendRequest("POST", `models/${model.name}/${route}`, { query, body: row, signal });
      return { ...result, model, row };
    };
    return useQuery(`${name}/${model.name}`, [route, query, row], load, { delay });
  }
  const { coverage } = state.selection;
  const answer = useScore("answer", action);
  const uncertainty = hasNetwork ? useScore("uncertainty", action, { coverage }) : {};
  const explanation = hasNetwork
    ? useScore("explanation", action, { explain: true }, EXPLANATION_DELAY_MILLISECONDS)
    : {};
  const assignment = hasNetwork && hasClusters ? useScore("assignment", "cluster") : {};

  const fieldErrors = answer.error?.details?.filter(({ field }) => model.features.includes(field)) ?? [];
  const options = {
    coverage: uncertainty.data && !uncertainty.error ? coverage : undefined,
    explain: explanation.data && !explanation.error ? true : undefined,
  };
  return html`${renderError((fieldErrors.length ? undefined : answer.error) ?? version.error)}
    <div class="columns">
      ${renderRowForm(model, version.data?.ranges ?? {}, fieldErrors)}
      <div class="stack">
        ${renderAnswer(answer, uncertainty, assignment, version)} ${renderExplanation(explanation, answer)}
      </div>
      ${answer.data && version.data ? renderMap(answer, version) : nothing}
    </div>
    <pre id="curl" tabindex="0" role="region" aria-label="The same request with curl">
${formatCurlCommand(model, action, options, row)}</pre>`;
}

function formatCurlCommand(model, action, options, row) {
  const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const url = new URL(
    (model.name === DEFAULT_MODEL_NAME ? action : `models/${model.name}/${action}`) + formatQuery(options),
    location.href,
  );
  const header = state.requiresToken ? ' -H "Authorization: Bearer $IRIS_SCORING_TOKEN"' : "";
  return `curl ${quote(url.href)}${header} -d ${quote(JSON.stringify(row))}`;
}
