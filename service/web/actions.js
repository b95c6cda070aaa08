// Requests that change the server.
import { refreshQueries, waitForQuery } from "./queries.js";
import { RequestError, sendRequest } from "./api.js";
import { scheduleRender, state, updateState } from "./state.js";

export const isPending = (area) => state.pendingActions.has(area);

/**
 * Runs `action` unless another is pending in `area`, and then reads the server's state again.
 * `onSettled` takes the text that `action` returned, or its `error`. By default they become the notice of `area`.
 */
export async function runAction(area, action, onSettled) {
  if (isPending(area)) return;
  const { selection } = state;
  state.pendingActions.add(area);
  updateState(selection, { notice: null });
  let outcome;
  try {
    if (!state.token) throw new RequestError("There is no token.", { status: 401 });
    outcome = { text: await action() };
  } catch (error) {
    outcome = { error };
  }
  refreshQueries(); // After an error too, as the server may have acted before the reply was lost.
  await waitForQuery("models");
  state.pendingActions.delete(area);
  if (onSettled) onSettled(outcome);
  else selection.notice = { area, ...outcome };
  scheduleRender();
}

export const promoteVersion = (area, modelName, version) =>
  runAction(area, async () => {
    await sendRequest("POST", `models/${modelName}/promote`, { body: { version } });
    return `Promoted version ${version}.`;
  });

// A double click, or a held key, is one action even where the first has finished before the second arrives.
export function suppressRepeatedActivations() {
  const suppressEvent = (event) => {
    event.preventDefault();
    event.stopPropagation();
  };
  const onClick = (event) => {
    if (event.detail > 1 && event.target.closest("button")) suppressEvent(event);
  };
  const onKeyDown = (event) => {
    if (event.repeat && event.key === "Enter" && event.target.closest("button, form input")) suppressEvent(event);
  };
  addEventListener("click", onClick, { capture: true });
  addEventListener("keydown", onKeyDown, { capture: true });
}
