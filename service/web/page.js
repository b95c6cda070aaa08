// Draws the whole page from the state, after every change.
import { suppressRepeatedActivations } from "./actions.js";
import { html, nothing, render } from "./lit.js";
import { dropUnusedQueries } from "./queries.js";
import { renderHeader } from "./sections/header.js";
import { renderMonitorSection } from "./sections/monitor.js";
import { renderScoreSection } from "./sections/score.js";
import { renderTrainSection } from "./sections/train.js";
import { renderTrySection } from "./sections/try.js";
import { renderVersionsSection } from "./sections/versions.js";
import { useSession } from "./session.js";
import { startRendering, state } from "./state.js";

const SECTIONS = [
  { id: "try", title: "Try", renderContent: renderTrySection, isShown: ({ isServing }) => isServing },
  { id: "score", title: "Score", renderContent: renderScoreSection, isShown: ({ isServing }) => isServing },
  { id: "train", title: "Train", renderContent: renderTrainSection, isShown: ({ models }) => models },
  { id: "versions", title: "Versions", renderContent: renderVersionsSection, isShown: ({ model }) => model },
  { id: "monitor", title: "Monitor", renderContent: renderMonitorSection, isShown: ({ isServing }) => isServing },
];

function renderPage() {
  const focusedElement = document.activeElement;
  const focusedSection = focusedElement?.closest("section");
  const session = useSession();
  const shownSections = SECTIONS.filter(({ isShown }) => isShown(session));
  const renderSection = ({ id, title, renderContent }) =>
    html`<section id=${id} aria-labelledby="${id}-title">
      <h2 id="${id}-title" tabindex="-1">${title}</h2>
      ${renderContent(session)}
    </section>`;
  const sections = SECTIONS.map((section) => (shownSections.includes(section) ? renderSection(section) : nothing));
  render(
    html`${renderHeader(session, shownSections)}
      <main>${sections}</main>`,
    document.body,
  );

  dropUnusedQueries();
  Plots.applyPalettes(document.body);
  document.title = [state.selection.modelName, "iris-service"].filter(Boolean).join(" · ");
  // A control such as Cancel removes itself, and the keyboard should continue from its section.
  if (!focusedElement?.isConnected) focusedSection?.querySelector("h2").focus({ preventScroll: true });
}

suppressRepeatedActivations();
startRendering(renderPage);
