// A figure of plots.js as an element. Plotly is large, so it loads only once a figure needs it.
import { html } from "../lit.js";

let plotlyRequest;

function loadPlotly() {
  return (plotlyRequest ??= new Promise((resolve) => {
    const script = Object.assign(document.createElement("script"), { src: "static/plotly.min.js" });
    script.onload = () => resolve(true);
    script.onerror = () => {
      plotlyRequest = undefined; // The next render tries again.
      script.remove();
      resolve(false);
    };
    document.head.append(script);
  }));
}

class PlotElement extends HTMLElement {
  #figure;
  #drawnKey;

  set figure(figure) {
    this.#figure = figure;
    loadPlotly().then((isLoaded) => isLoaded && this.#drawFigure());
  }

  disconnectedCallback() {
    globalThis.Plotly?.purge(this);
  }

  #drawFigure() {
    const key = JSON.stringify(this.#figure.options);
    if (!this.isConnected || key === this.#drawnKey) return;
    this.#drawnKey = key;
    this.#figure.draw(this, JSON.parse(key)); // A copy, because Plotly changes the arrays that it is given.
  }
}

customElements.define("plot-figure", PlotElement);

export const renderPlot = (label, draw, options) =>
  html`<plot-figure class="plot" role="img" aria-label=${label} .figure=${{ draw, options }}></plot-figure>`;
