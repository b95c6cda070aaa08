// The plots that the report and the web page share.
const Plots = (() => {
  // Both are safe for colour blindness: Okabe and Ito's for classes, and Paul Tol's for clusters.
  const PALETTES = {
    class: ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#b8a900", "#333333"],
    cluster: ["#882255", "#999933", "#332288", "#44aa99", "#cc6677", "#88ccee", "#aa4499", "#777777"],
  };
  const COLOR_COUNT = 8;
  const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross"];
  const DASHES = ["solid", "dash", "dot", "dashdot", "longdash"];
  const TEXT_COLOR = "#1f2430";
  const MUTED_COLOR = "#6b7280";
  const ACCENT_COLOR = "#4b3f9e";
  const MAX_LABEL_LENGTH = 24;

  const getColor = (palette, group) => PALETTES[palette][group % COLOR_COUNT];
  const getSymbol = (group) => SYMBOLS[group % SYMBOLS.length];
  // Plotly interprets tags in any text that it displays.
  const escapeHtml = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
  const createAxis = (title, options) => ({
    title: { text: escapeHtml(title), standoff: 8 },
    gridcolor: "#e9ebf0",
    zeroline: false,
    automargin: true,
    fixedrange: true,
    ...options,
  });
  const createScatter = (points, options) => ({
    x: points.map(([x]) => x),
    y: points.map(([, y]) => y),
    mode: "markers",
    hoverinfo: "x+y",
    ...options,
  });

  function drawPlot(element, traces, layout) {
    const defaults = {
      font: { family: getComputedStyle(element).fontFamily, size: 12, color: TEXT_COLOR },
      margin: { l: 48, r: 12, t: 8, b: 44 },
      showlegend: false,
      hovermode: "closest",
    };
    return Plotly.react(element, traces, { ...defaults, ...layout }, { displayModeBar: false, responsive: true });
  }

  function drawCurves(element, { xTitle, yTitle, lines, logarithmic }) {
    const traces = lines.map(({ steps, values, name }, index) => ({
      x: steps,
      y: values,
      name: escapeHtml(name ?? ""),
      mode: steps.length < 20 ? "lines+markers" : "lines",
      line: { color: index ? MUTED_COLOR : ACCENT_COLOR, width: 2, dash: DASHES[index % DASHES.length] },
      hoverinfo: name ? "x+y+name" : "x+y",
    }));
    const maxStep = Math.max(1, ...lines.map(({ steps }) => steps.at(-1)));
    const linearAxis = maxStep < 12 ? { dtick: 1 } : {};
    return drawPlot(element, traces, {
      xaxis: createAxis(xTitle, logarithmic ? { type: "log", dtick: 1 } : linearAxis),
      yaxis: createAxis(yTitle, { rangemode: "tozero" }),
      showlegend: lines.some(({ name }) => name),
      legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    });
  }

  // Each of `series` has `x`, `y`, a `mode` and perhaps a class as its `group`. `reference` is the ends of a dashed line.
  function drawChart(element, { xTitle, yTitle, series, reference, ranges = [] }) {
    const traces = series.map(({ group, ...data }) => {
      const color = group === undefined ? ACCENT_COLOR : getColor("class", group);
      const marker = { color, size: 6, opacity: data.mode === "markers" ? 0.45 : 1 };
      return { ...data, marker, line: { color, width: 2 }, hoverinfo: "x+y" };
    });
    if (reference) {
      const line = { color: MUTED_COLOR, width: 1.5, dash: "dash" };
      traces.push(createScatter(reference, { mode: "lines", line, hoverinfo: "skip" }));
    }
    return drawPlot(element, traces, {
      xaxis: createAxis(xTitle, { range: ranges[0] }),
      yaxis: createAxis(yTitle, { range: ranges[1] }),
    });
  }

  function drawBars(element, { xTitle, names, values }) {
    const y = names.map((_, index) => index);
    const ticktext = names.map((name) =>
      escapeHtml(name.length > MAX_LABEL_LENGTH ? `${name.slice(0, MAX_LABEL_LENGTH - 1)}…` : name),
    );
    const bars = { type: "bar", orientation: "h", x: values, y, marker: { color: ACCENT_COLOR }, hoverinfo: "x" };
    return drawPlot(element, [bars], {
      xaxis: createAxis(xTitle),
      yaxis: createAxis("", { tickvals: y, ticktext, autorange: "reversed", ticklabelstandoff: 6 }),
    });
  }

  function createHeatmap(palette, { x, y, groups }) {
    const colorscale = PALETTES[palette].flatMap((color, index) => [
      [index / COLOR_COUNT, color],
      [(index + 1) / COLOR_COUNT, color],
    ]);
    const z = groups.map((row) => row.map((group) => group % COLOR_COUNT));
    const style = { colorscale, zmin: -0.5, zmax: COLOR_COUNT - 0.5, opacity: 0.4, showscale: false, hoverinfo: "x+y" };
    return { type: "heatmap", x, y, z, ...style };
  }

  // Each layer is optional: exact `regions`, a `grid` of groups, `points` in `groups`, `centroids`, and a `selectedPoint`.
  function drawMap(element, { palette, xTitle, yTitle, ranges, regions = [], grid, points, groups, centroids, selectedPoint }) {
    const traces = grid ? [createHeatmap(palette, grid)] : [];
    if (points) {
      const color = groups.map((group) => getColor(palette, group));
      traces.push(createScatter(points, { marker: { color, symbol: groups.map(getSymbol), size: 6, opacity: 0.8 } }));
    }
    if (centroids) {
      const marker = { size: 20, color: "#fff", line: { color: TEXT_COLOR, width: 2 } };
      traces.push(createScatter(centroids, { mode: "markers+text", text: centroids.map((_, index) => `${index}`), marker }));
    }
    if (selectedPoint) {
      traces.push(createScatter([selectedPoint], { marker: { size: 16, color: TEXT_COLOR, line: { color: "#fff", width: 3 } } }));
    }
    const shapes = regions.map(({ group, corners }) => ({
      type: "path",
      path: `M${corners.join("L")}Z`,
      fillcolor: `${getColor(palette, group)}1f`,
      line: { color: TEXT_COLOR, width: 1 },
      layer: "below",
    }));
    return drawPlot(element, traces, {
      xaxis: createAxis(xTitle, { range: ranges[0], showgrid: !shapes.length }),
      yaxis: createAxis(yTitle, { range: ranges[1], showgrid: !shapes.length, visible: yTitle !== "" }),
      shapes,
    });
  }

  // Styles each element that names its group, as in <i data-class="2"> or <i data-cluster="0">.
  function applyPalettes(root) {
    for (const palette of Object.keys(PALETTES)) {
      for (const element of root.querySelectorAll(`[data-${palette}]`)) {
        element.style.setProperty("--group", getColor(palette, element.dataset[palette]));
        element.dataset.symbol = getSymbol(element.dataset[palette]);
      }
    }
  }

  return { drawBars, drawChart, drawCurves, drawMap, applyPalettes };
})();
