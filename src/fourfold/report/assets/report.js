"use strict";
(() => {
  const { charts, sliders, segments } = JSON.parse(document.getElementById("data").textContent);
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
    legend: { labelColor: "currentColor" },
    axisYDiscrete: { labelFontSize: width < 420 ? 10 : 12, labelOpacity: 1 },
  });
  const HEIGHTS = { square: (width) => Math.min(width - 60, 290), tall: (width) => Math.min(width - 50, 340), wide: () => 230, low: () => 100 };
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
    const { texts, values, start } = sliders[stop.dataset.model], range = stop.querySelector("[type=range]");
    const position = range?.valueAsNumber ?? start;
    for (const field of all("[data-text]", stop)) field.textContent = texts[field.dataset.text][position];
    range?.setAttribute("aria-valuetext", `${texts.rule[position]}. ${stop.querySelector(".sentence").textContent}`);
    marker = Object.fromEntries(Object.entries(values).map(([name, column]) => [name, column[position]]));
    all("#explorer .chart").forEach((element) => enqueue(() => mark(element)));
  }
  function choose() {
    const chosen = document.querySelector("[name=explored]:checked")?.value;
    for (const stop of stops) {
      stop.hidden = chosen !== undefined && stop.dataset.model !== chosen;
      if (!stop.hidden) show(stop);
    }
  }

  // The page holds some hundreds of thresholds, not every score. Each gives the best position, and a remark on it.
  const least = (column, cost) => column.reduce((best, value, at) =>
    (value !== null && cost(value, at) < (best < 0 ? Infinity : cost(column[best], best)) ? at : best), -1);
  const SEEK = {
    threshold({ threshold }, wanted) {
      const at = least(threshold, (value) => Math.abs(value - wanted));
      return [at, threshold[at] === wanted ? "" : "This is the nearest threshold that the page holds."];
    },
    alerts({ alerts }, typed, isShare, rows) {
      const wanted = isShare || (typed > 0 && typed < 1) ? typed * rows : typed;
      const at = least(alerts, (value) => (value <= wanted ? wanted - value : Infinity));
      return [at, at < 0 ? "No threshold flags so few." : alerts[at] === wanted ? "" : "This is the most that the page holds within that."];
    },
    precision({ precision, alerts }, typed, isShare) {
      const wanted = isShare || typed <= 1 ? typed : typed / 100;
      const at = least(precision, (value, place) => (value >= wanted - 1e-9 ? -alerts[place] : Infinity));
      return [at, at < 0 ? "No threshold on the page is that precise." : "On new rows, expect a little less."];
    },
  };
  const numberIn = (text) => Number(text.replaceAll("−", "-").replace(/,(?=\d{3}(\D|$))(?<!^-?0,)|[%\s]/g, "") || NaN);

  for (const stop of stops) {
    const { values, start, rows } = sliders[stop.dataset.model];
    const range = stop.querySelector("[type=range]"), remark = stop.querySelector("output"), fields = all("[data-seek]", stop);
    const move = (position, typedIn, text = "") => {
      fields.filter((field) => field !== typedIn).forEach((field) => { field.value = ""; });
      range.value = position;
      remark.textContent = text;
      show(stop);
    };
    range?.addEventListener("input", () => move(range.valueAsNumber));
    stop.querySelector("button")?.addEventListener("click", () => move(start));
    for (const field of fields) {
      // Each key moves the slider, so an entry that ends up refused must take it back.
      let before = range.valueAsNumber;
      field.addEventListener("focus", () => { before = range.valueAsNumber; });
      field.addEventListener("input", () => {
        const isShare = field.value.includes("%"), wanted = numberIn(field.value) / (isShare ? 100 : 1);
        const [position, text] = Number.isFinite(wanted) ? SEEK[field.dataset.seek](values, wanted, isShare, rows) : [-1, field.value && "Type a number."];
        move(position < 0 ? before : position, field, text);
      });
    }
  }
  document.querySelector(".choices")?.addEventListener("change", choose);
  choose();
  // After Back, a browser may restore the controls once this script has run, and tells nobody.
  addEventListener("pageshow", () => setTimeout(() => { choose(); redraw(document); }));

  // Tables of segments. A segment's rows stay together; those beyond the first few become elements only when shown.

  const PAGE = 25;
  const made = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };
  const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const badge = (kind, text) => made("span", { className: `badge ${kind}` }, text);

  const inflated = (text) => new Response(
    new Blob([Uint8Array.from(atob(text), (each) => each.charCodeAt(0))]).stream().pipeThrough(new DecompressionStream("deflate"))).json();

  function written(body) {
    const value = (model, fromEnd) => [...body.querySelector(`[data-model="${model}"]`)?.cells ?? []].at(fromEnd)?.dataset.value;
    const heading = body.querySelector("th");
    return { name: plain(heading.querySelector("bdi").textContent + heading.dataset.name), place: Number(heading.dataset.value), value, element: () => body };
  }
  function unwritten([place, name, isSmall, rows, whole = name]) {
    const labels = document.querySelector("#subgroups template")?.content.children;
    const cell = (packed) => {
      const [text, interval = "", mark = "", verdict] = packed.split("|");
      return made("td", {}, ...(verdict ? [badge(verdict, verdict), " "] : []), made("b", {}, text, made("sup", {}, mark)), " ", made("small", {}, interval));
    };
    const element = () => {
      const lines = Object.entries(rows).map(([model, cells]) =>
        made("tr", {}, ...(labels ? [made("td", { className: "words" }, labels[model].cloneNode(true))] : []), ...cells.map(cell)));
      lines[0].prepend(made("th", { scope: "rowgroup", rowSpan: lines.length }, made("bdi", {}, name), ...(isSmall ? [" ", badge("", "small")] : [])));
      return made("tbody", {}, ...lines);
    };
    return { name: plain(whole), place, element, value: (model, fromEnd) => numberIn(rows[model]?.at(fromEnd).split("|")[0] ?? "") };
  }

  for (const table of all("[data-segments] table:has([data-sortable])")) {
    const article = table.closest("article"), long = table.closest("[data-further]");
    const search = article.querySelector("[type=search]"), sorter = article.querySelector("[data-sorter]");
    const entries = [...table.tBodies].map(written);
    let room = PAGE;
    const list = () => {
      const heading = table.querySelector("[aria-sort]"), sought = plain(search?.value.trim() ?? "");
      let found = entries.filter((entry) => entry.name.includes(sought));
      if (heading) {
        const sign = heading.ariaSort === "ascending" ? 1 : -1, fromEnd = heading.cellIndex - heading.parentNode.cells.length;
        const keyed = found.map((entry) => [sign * (heading.cellIndex ? entry.value(sorter?.value ?? 0, fromEnd) : entry.place), entry]);
        // Undefined values stay last.
        found = keyed.sort(([a], [b]) => Number.isNaN(a) - Number.isNaN(b) || a - b || 0).map(([, entry]) => entry);
      }
      table.replaceChildren(table.tHead, ...found.slice(0, room).map((entry) => entry.element()));
      if (!long) return;
      long.querySelector("output").textContent = `${Math.min(room, found.length).toLocaleString("en")} of ${found.length.toLocaleString("en")} segments`;
      long.querySelector(".tools button").hidden = room >= found.length;
    };
    for (const heading of all("[data-sortable]", table)) {
      heading.append(made("button", { onclick() {
        const next = heading.ariaSort === "ascending" ? "descending" : "ascending";
        all("[aria-sort]", table).forEach((other) => other.removeAttribute("aria-sort"));
        heading.ariaSort = next;
        list();
      } }, ...heading.childNodes));
    }
    for (const control of [search, sorter]) control?.addEventListener("input", list);
    long?.querySelector(".tools button").addEventListener("click", () => { room *= 4; list(); });
    if (long) enqueue(async () => { (await inflated(segments[long.dataset.further])).forEach((each) => entries.push(unwritten(each))); list(); });
  }

  // Paper has no scroll bar, so a table that is too wide for it is made smaller.
  const PAPER = 1040;
  addEventListener("beforeprint", () => {
    for (const table of all(".scroll table")) {
      table.style.width = "min-content";
      table.style.setProperty("--fit", Math.min(1, PAPER / table.offsetWidth));
      table.style.width = "";
    }
  });
  addEventListener("beforeprint", () => {
    const closed = all("details.printed:not([open])");
    closed.forEach((each) => { each.open = true; });
    addEventListener("afterprint", () => closed.forEach((each) => { each.open = false; }), { once: true });
  });

  for (const link of all("a[href^='#']")) {
    link.addEventListener("click", (event) => {
      // A finding's link opens its own model.
      const own = document.querySelector(`[name=explored][value="${link.dataset.model}"]`);
      if (own && !own.checked) own.click();
      // In a notebook's frame, following a link would load the notebook itself.
      if (location.protocol !== "about:") return;
      event.preventDefault();
      document.getElementById(link.getAttribute("href").slice(1)).scrollIntoView();
    });
  }
})();
