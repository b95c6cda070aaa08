// Running jobs, wherever they were submitted, and the outcome of the one that the page follows.
import { isPending, promoteVersion, runAction } from "../actions.js";
import { sendRequest } from "../api.js";
import { renderButton } from "../components/controls.js";
import { renderError, renderNotice } from "../components/notices.js";
import { renderComparison, renderSummary } from "../components/summary.js";
import { html, nothing, repeat } from "../lit.js";
import { rewriteMessage } from "../messages.js";
import { refreshQuery, useQuery } from "../queries.js";
import { useVersion } from "../session.js";
import { selectModel, state, updateState } from "../state.js";

const AREA = "job";
const JOB_POLL_MILLISECONDS = 300;

const isActive = (job) => ["queued", "running"].includes(job.state);

export function renderJobs(session) {
  if (!session.isAdministrator) return nothing;
  followActiveJob(session.activeJobs);
  const { data: job, error } = state.job ? useJob(state.job) : {};
  const otherJobs = session.activeJobs.filter(({ id }) => id !== job?.id);
  const activeJobs = job && isActive(job) ? [job, ...otherJobs] : otherJobs;
  return html`${repeat(activeJobs, ({ id }) => id, renderProgress)}
  ${error && !session.connectionError ? renderError(error) : nothing} ${renderNotice(AREA)}
  ${job && !isActive(job) ? html`<div id="outcome">${renderOutcome(session, job)}</div>` : nothing}`;
}

// Only a later job of the selected model replaces a finished one.
function followActiveJob(activeJobs) {
  const { job, selection } = state;
  if (job && !job.isFinished) return;
  const nextJob = activeJobs.findLast(({ id, model }) => !job || (id > job.id && model === selection.modelName));
  if (nextJob) updateState(state, { job: { id: nextJob.id } });
}

function useJob(followedJob) {
  const load = async (signal) => {
    const job = await sendRequest("GET", `jobs/${followedJob.id}`, { signal }).catch((error) => {
      if (error.status === 404 && !signal.aborted) updateState(state, { job: null }); // Its record has expired.
      throw error;
    });
    if (isActive(job) || followedJob.isFinished) return job;
    await Promise.all([refreshQuery("models"), refreshQuery("jobs")]); // The outcome and the header must agree.
    if (signal.aborted) return job;
    if (job.result && followedJob.originModel === state.selection.modelName) selectModel(job.model);
    updateState(followedJob, { isFinished: true, modelName: job.model, version: job.result?.version });
    return job;
  };
  const getInterval = (job) => (!job || isActive(job) ? JOB_POLL_MILLISECONDS : 0);
  return useQuery(`job/${followedJob.id}`, [], load, { getInterval });
}

function renderProgress({ id, model, progress, stage }) {
  const cancel = () =>
    runAction(AREA, async () => {
      await sendRequest("DELETE", `jobs/${id}`);
    });
  const ariaLabel = `Cancel training ${model}`;
  return html`<div class="job">
    <span>Training ${model}: <span class="muted">${stage}</span></span>
    <progress max="1" value=${progress} aria-label="Training ${model}"></progress>
    ${renderButton({ label: "Cancel", ariaLabel, onClick: cancel, isBusy: isPending(AREA) })}
  </div>`;
}

function renderOutcome({ models }, job) {
  if (job.state === "cancelled")
    return html`<p class="notice" role="status">Training ${job.model} was cancelled. Nothing was saved.</p>`;
  if (job.error) return renderError({ message: `Training ${job.model} failed. ${rewriteMessage(job.error)}` });

  const { result } = job;
  const model = models.find(({ name }) => name === job.model);
  if (!model?.versions.includes(result.version)) return nothing;
  const isLive = model.live === result.version;
  const isHeld = !isLive && !result.promoted;
  const { data: version } = useVersion(`version ${result.version}`, model.name, result.version);
  const promote = () => promoteVersion(AREA, model.name, result.version);
  const decision = html`<div class="notice warning held">
    <p>${rewriteMessage(result.reason)}</p>
    ${renderComparison(result, result.data.task, "Live version")}
    ${renderButton({ label: "Promote", isPrimary: true, onClick: promote, isBusy: isPending(AREA) })}
  </div>`;
  const status = isLive ? "is live" : isHeld ? "is saved, but not live" : "is no longer live";
  return html`<div class="bar" role="status">
      <h3>Version ${result.version} of ${model.name} ${status}</h3>
      ${isLive ? html`<a href="?model=${model.name}#try" @click=${() => selectModel(model.name)}>Try it</a>` : nothing}
    </div>
    ${renderSummary("outcome", { ...result, default_k: version?.default_k }, isHeld ? decision : nothing)}`;
}
