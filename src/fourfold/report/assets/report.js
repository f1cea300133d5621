"use strict";
(() => {
  const { charts, sliders } = JSON.parse(document.getElementById("data").textContent);
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  document.documentElement.classList.add("scripted");

  // Charts

  // Ink is currentColor, so dark mode and print need no redrawing.
  const config = (width) => ({
    background: null,
    font: getComputedStyle(document.body).fontFamily,
    view: { stroke: null },
    text: { color: "currentColor" },
    axis: {
      labelFlush: false, domain: false, ticks: false, labelPadding: 6, labelFontSize: 11, labelColor: "currentColor", labelOpacity: 0.8,
      gridColor: "currentColor", gridOpacity: 0.13,
      titleColor: "currentColor", titleOpacity: 0.8, titleFontSize: 12, titleFontWeight: "normal", titlePadding: 8,
    },
    axisYDiscrete: { labelLimit: width * 0.38, labelFontSize: 12, labelOpacity: 1 },
  });
  const HEIGHTS = { square: (width) => Math.min(width - 60, 290), tall: (width) => Math.min(width, 380), wide: () => 230 };
  const drawn = new Map();
  let marker = null;

  function records(columns) {
    const decoded = Object.entries(columns).map(([name, column]) =>
      [name, column.levels ? column.codes.map((code) => column.levels[code]) : column]);
    return decoded[0][1].map((_, row) =>
      Object.fromEntries([["order", row], ...decoded.map(([name, values]) => [name, values[row]])]));
  }

  const variantOf = (element) => Number(element.closest("[data-variants]")?.querySelector("select, :checked")?.value ?? 0);

  function sized(spec, shape, width) {
    const height = HEIGHTS[shape]?.(width) ?? spec.height;
    if (!spec.vconcat) return { ...spec, width, height, autosize: { type: "fit-x", contains: "padding" } };
    const [above, below] = spec.vconcat.map((part) => ({ ...part, width: width - 64 }));
    return { ...spec, vconcat: [{ ...above, height: height - below.height - spec.spacing }, below] };
  }

  async function draw(element) {
    const width = Math.floor(element.clientWidth), variant = variantOf(element);
    const state = drawn.get(element);
    if (width < 100 || element.closest("details:not([open])") || (state.width === width && state.variant === variant)) return;
    Object.assign(state, { width, variant });
    const { spec, columns } = charts[element.dataset.chart];
    const rows = records(columns).filter((row) => (row.variant ?? variant) === variant);
    state.result?.finalize();
    state.result = null;
    if (!rows.length) return element.replaceChildren("Undefined for these rows.");
    const canvas = document.createElement("div");
    const whole = { ...sized(spec, element.dataset.shape, width), padding: 4, datasets: { rows, marker: [] } };
    // `ast` interprets expressions, as the page's policy forbids compiling them.
    state.result = await vegaEmbed(canvas, whole, {
      mode: "vega-lite", renderer: "svg", ast: true, actions: false, defaultStyle: false,
      tooltip: { disableDefaultStyle: true }, config: config(width),
    });
    await mark(element);
    element.replaceChildren(canvas);
  }

  function mark(element) {
    const view = drawn.get(element).result?.view;
    return view && element.closest("#explorer") ? view.data("marker", [{ ...marker }]).runAsync() : null;
  }

  // One at a time, so that an older drawing never lands on a newer one.
  let queue = Promise.resolve(), waiting = 0;
  function enqueue(job) {
    waiting += 1;
    document.body.ariaBusy = "true";
    queue = queue.then(job).catch(console.error).then(() => { document.body.ariaBusy = String(--waiting > 0); });
  }
  const redraw = (root) => all(".chart", root).forEach((element) => enqueue(() => draw(element)));
  const observer = new ResizeObserver((entries) => entries.forEach(({ target }) => enqueue(() => draw(target))));
  for (const element of all(".chart")) {
    drawn.set(element, {});
    observer.observe(element);
  }
  for (const group of all("[data-variants]")) {
    for (const event of ["change", "toggle"]) group.addEventListener(event, () => redraw(group));
  }

  // The threshold explorer

  const stops = all(".stop");
  function show(stop) {
    const slider = sliders[stop.dataset.model], range = stop.querySelector("input");
    const position = range?.valueAsNumber ?? slider.start, texts = slider.texts[position];
    for (const field of all("[data-text]", stop)) field.textContent = texts[field.dataset.text];
    range?.setAttribute("aria-valuetext", `${texts.rule}. ${texts.sentence}`);
    marker = slider.markers[position];
    all("#explorer .chart").forEach((element) => enqueue(() => mark(element)));
  }
  function choose() {
    const chosen = document.querySelector("[name=explored]:checked")?.value;
    for (const stop of stops) {
      stop.hidden = chosen !== undefined && stop.dataset.model !== chosen;
      if (!stop.hidden) show(stop);
    }
  }
  for (const stop of stops) {
    const range = stop.querySelector("input");
    range?.addEventListener("input", () => show(stop));
    stop.querySelector("button")?.addEventListener("click", () => {
      range.value = sliders[stop.dataset.model].start;
      show(stop);
    });
  }
  document.querySelector(".choices")?.addEventListener("change", choose);
  choose();

  // Sorting keeps a segment's rows together and goes by its first model. Undefined values stay last.

  for (const heading of all("[data-sortable]")) {
    const button = document.createElement("button"), table = heading.closest("table");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      all("[aria-sort]", table).forEach((other) => other.removeAttribute("aria-sort"));
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const key = (body) => sign * (body.rows[0].cells[heading.cellIndex].dataset.value ?? sign * Infinity);
      table.append(...[...table.tBodies].sort((a, b) => key(a) - key(b) || 0));
    });
  }

  addEventListener("beforeprint", () => {
    const closed = all("details.printed:not([open])");
    closed.forEach((each) => { each.open = true; });
    addEventListener("afterprint", () => closed.forEach((each) => { each.open = false; }), { once: true });
  });

  // In a notebook's frame, following a link would load the notebook itself.
  for (const link of all("a[href^='#']")) {
    link.addEventListener("click", (event) => {
      if (location.protocol !== "about:") return;
      event.preventDefault();
      document.getElementById(link.getAttribute("href").slice(1)).scrollIntoView();
    });
  }
})();
