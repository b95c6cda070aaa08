// Versions: their figures, promotion, rollback and reports.
import { isPending, promoteVersion, runAction } from "../actions.js";
import { RequestError, sendRequest } from "../api.js";
import { isExpanded, renderButton, toggleExpanded } from "../components/controls.js";
import { renderNotice } from "../components/notices.js";
import { listFigures, renderComparison, renderSummary } from "../components/summary.js";
import { formatQuantity, formatTime } from "../format.js";
import { html, nothing, repeat } from "../lit.js";
import { rewriteMessage } from "../messages.js";
import { useVersion } from "../session.js";
import { state, updateState } from "../state.js";
import { renderCurves } from "./curves.js";

const PAGE_SIZE = 5;
const AREA = "versions";
const REPORT_AREA = "report";

export function renderVersionsSection(session) {
  const { model } = session;
  const { selection } = state;
  const maxCount = PAGE_SIZE * selection.versionPageCount;
  const entries = model.versions
    .toReversed()
    .filter((number, index) => index < maxCount || number === model.live)
    .map((number, index) => ({
      number,
      isCompared: selection.comparedVersions.get(number) ?? (index < 2 || number === model.live),
      ...useVersion(`version ${number}`, model.name, number),
    }));
  const rollBack = () =>
    runAction(AREA, async () => {
      const { live } = await sendRequest("POST", `models/${model.name}/rollback`, { body: { from: model.live } });
      return `Rolled back to version ${live}.`;
    });
  const showOlder = () => updateState(selection, { versionPageCount: selection.versionPageCount + 1 });
  const rollbackButton = renderButton({ label: "Roll back", onClick: rollBack, isBusy: isPending(AREA) });
  const olderButton = renderButton({ label: "Show older versions", onClick: showOlder });
  const renderEntry = (entry) => renderVersion(session, entry);
  return html`<div class="bar heading-action">${model.versions.length > 1 ? rollbackButton : nothing}</div>
    ${renderNotice(AREA)} ${renderNotice(REPORT_AREA)}
    <ul id="version-list">
      ${repeat(entries, ({ number }) => number, renderEntry)}
    </ul>
    ${entries.length < model.versions.length ? html`<p>${olderButton}</p>` : nothing} ${renderCurves(entries)}`;
}

function renderVersion({ model, rollout }, { number, data: version, error }) {
  const isLive = number === model.live;
  const key = `version ${number}`;
  const renderAction = (label, onClick, properties) =>
    renderButton({ label, ariaLabel: `${label}, ${key}`, onClick, ...properties });
  const promote = () => promoteVersion(AREA, model.name, number);
  const showReport = () => runAction(REPORT_AREA, () => openReport(model.name, number));
  const figures = version ? listFigures(version).slice(0, 2) : [];
  const placeholder = error ? rewriteMessage(error.message) : "Loading…";
  const details = version && isExpanded(key) && renderSummary(key, version, renderDecision(version, isLive));
  return html`<li class=${isLive ? "live" : nothing}>
    <div class="version">
      <div>
        <strong>Version ${number}</strong> ${renderRole(number, isLive, rollout.data)}
        <p class="muted">${version ? describeVersion(version, isLive) : placeholder}</p>
      </div>
      <p>${figures.map(({ name, value }) => html`<span>${name} <strong>${value}</strong></span>`)}</p>
      <div class="actions">
        ${isLive ? nothing : renderAction("Promote", promote, { isBusy: isPending(AREA) })}
        ${renderAction("Report", showReport, { isBusy: isPending(REPORT_AREA) })}
        ${version ? renderAction("Details", () => toggleExpanded(key), { isExpanded: isExpanded(key) }) : nothing}
      </div>
    </div>
    ${details ? html`<div class="details">${details}</div>` : nothing}
  </li>`;
}

function renderRole(number, isLive, rollout) {
  if (isLive) return html`<span class="badge">live</span>`;
  if (number !== rollout?.version) return nothing;
  return html`<span class="badge">${rollout.shadow ? "shadow" : "canary"}</span>`;
}

function describeVersion({ created, settings, data, decision }, isLive) {
  const heldText =
    decision &&
    !decision.promoted &&
    !isLive &&
    `held: ${decision.reason_code.replace("never", "as asked").replaceAll("_", " ")}`;
  return [formatTime(created), formatQuantity(data.rows, "row"), settings.recipe, heldText].filter(Boolean).join(" · ");
}

function renderDecision({ decision, data }, isLive) {
  if (!decision || decision.reason_code === "first_version") return nothing;
  const reason = isLive && !decision.promoted ? "It was promoted after it was held." : rewriteMessage(decision.reason);
  return html`<div class="notice">
    <p>${reason}</p>
    ${renderComparison(decision, data.task, "Live at the time")}
  </div>`;
}

// A link cannot carry the token, so the report is fetched. Its tab must open first, during the user activation.
async function openReport(modelName, version) {
  const tab = window.open();
  if (!tab)
    throw new RequestError("The browser blocked the new tab. Allow pop-ups for this page, and press Report again.");
  try {
    const { blob } = await sendRequest("GET", `models/${modelName}/versions/${version}/report`, {
      accept: "text/html",
    });
    tab.location = URL.createObjectURL(blob);
  } catch (error) {
    tab.close();
    throw error;
  }
}
