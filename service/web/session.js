// What every section is drawn from: the models, the selected one, its rollout, and what the token allows.
import { sendRequest } from "./api.js";
import { POLL_MILLISECONDS, useQuery } from "./queries.js";
import { selectModel, state, updateState } from "./state.js";

export const DEFAULT_MODEL_NAME = "iris";
const POLLING = { delay: 200, getInterval: () => POLL_MILLISECONDS };

export function useSession() {
  const modelsQuery = useQuery("models", [state.requiresToken && state.token], loadModels, POLLING);
  const isUnauthorized = modelsQuery.error?.status === 401;
  const models = isUnauthorized ? undefined : modelsQuery.data;
  if (!state.selection.modelName && models?.length) {
    selectModel((models.find(({ name }) => name === DEFAULT_MODEL_NAME) ?? models[0]).name, { replacesHistory: true });
  }
  const model = models?.find(({ name }) => name === state.selection.modelName);
  if (model) dropOutdatedNotices(model);

  // Listing the jobs also tests the token.
  const loadJobs = (signal) => sendRequest("GET", "jobs", { query: { active: true }, signal });
  const jobsQuery = state.token ? useQuery("jobs", [state.token], loadJobs, POLLING) : {};
  const isAdministrator = Boolean(jobsQuery.isCurrent) && jobsQuery.error?.status !== 401;
  const isServing = Boolean(model?.live) && !model.problem;
  if (!isServing) state.selection.scoringRequest = null; // It would be sent again once Score reappears.
  return {
    models,
    model,
    isServing,
    isUnauthorized,
    isAdministrator,
    connectionError: isUnauthorized ? undefined : modelsQuery.error,
    tokenError: jobsQuery.error,
    activeJobs: isAdministrator ? jobsQuery.data : [],
    rollout: isAdministrator && isServing ? useRollout(model) : {},
  };
}

export const useVersion = (name, modelName, version) =>
  useQuery(`${name}/${modelName}`, [version], (signal) =>
    sendRequest("GET", `models/${modelName}/versions/${version}`, { signal }),
  );

// The first request has no token, which shows whether the server needs one for scoring.
async function loadModels(signal) {
  const isAnonymous = !state.requiresToken;
  try {
    return await sendRequest("GET", "models", { isAnonymous, signal });
  } catch (error) {
    if (error.status === 401 && isAnonymous) updateState(state, { requiresToken: true });
    throw error;
  }
}

// A change of the live version ends any rollout, so the figures of an earlier one are never returned.
function useRollout({ name, live }) {
  const load = (signal) => sendRequest("GET", `models/${name}/rollout`, { signal });
  const { data, error } = useQuery(`rollout/${name}/${live}`, [], load, POLLING);
  return { data: data?.live === live ? data : undefined, error };
}

function dropOutdatedNotices({ name, live }) {
  const { selection, job } = state;
  if (selection.liveVersion === live) return;
  const isChange = selection.liveVersion !== undefined;
  Object.assign(selection, { liveVersion: live, notice: null });
  if (isChange && job?.isFinished && !(job.modelName === name && job.version === live))
    updateState(state, { job: null });
}
