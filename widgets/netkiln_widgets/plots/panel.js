// The browser's half of panel.py, which puts `defineBokeh` and `BOKEH_VERSION` before this text.

/** BokehJS, evaluated once a page and kept apart from any `window.Bokeh` that the notebook loads. */
function sharedBokeh() {
  const versions = (globalThis[Symbol.for("netkiln.bokeh")] ??= new Map());
  if (!versions.has(BOKEH_VERSION)) {
    const holder = {};
    defineBokeh.call(holder);
    holder.Bokeh.set_log_level("warn");
    versions.set(BOKEH_VERSION, holder);
  }
  return versions.get(BOKEH_VERSION).Bokeh;
}

function element(tag, className, textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

/** The reverse of `_pack` in panel.py. */
function unpack(value) {
  if (Array.isArray(value)) return value.map(unpack);
  if (value === null || typeof value !== "object") return value;
  if (value.float32) {
    const { buffer, byteOffset, byteLength } = value.float32;
    const aligned = buffer.slice(byteOffset, byteOffset + byteLength);
    const { Float32NDArray } = sharedBokeh().require("core/util/ndarray");
    return new Float32NDArray(new Float32Array(aligned), value.shape);
  }
  return Object.fromEntries(Object.entries(value).map(([name, each]) => [name, unpack(each)]));
}

/** Bokeh paints on a canvas, which JupyterLab's style sheets do not reach. */
function applyTheme(doc, host) {
  const variable = (name, otherwise) => getComputedStyle(host).getPropertyValue(name).trim() || otherwise;
  const paper = variable("--jp-layout-color0", "white");
  const ink = variable("--jp-ui-font-color1", "black");
  const faint = variable("--jp-border-color2", "gainsboro");
  const font = variable("--jp-ui-font-family", "sans-serif");
  const theme = {
    background_fill_color: paper,
    border_fill_color: paper,
    inactive_fill_color: paper,
    outline_line_color: faint,
    border_line_color: null,
    grid_line_color: faint,
    axis_line_color: faint,
    major_tick_line_color: faint,
    axis_label_text_color: ink,
    major_label_text_color: ink,
    label_text_color: ink,
    axis_label_text_font: font,
    major_label_text_font: font,
    label_text_font: font,
  };
  for (const model of doc.all_models) {
    if (!["Figure", "LinearAxis", "LogAxis", "Grid", "Legend", "ColorBar"].includes(model.type)) continue;
    model.setv(Object.fromEntries(Object.entries(theme).filter(([name]) => name in model.properties)));
  }
}

function applyFrame(doc, frame) {
  for (const [name, values] of Object.entries(frame)) {
    doc.get_model_by_name(name)?.setv(unpack(values), { check_eq: false });
  }
}

/** One captioned figure in a cell of its own. */
async function embed({ caption, item }, frame, grid) {
  const Bokeh = sharedBokeh();
  const cell = element("figure", "nk-figure");
  const host = element("div", "nk-canvas");
  cell.append(Object.assign(element("figcaption", "", caption), { title: caption }), host);
  grid.append(cell);
  const doc = Bokeh.require("document").Document.from_json(item.doc);
  applyTheme(doc, host);
  applyFrame(doc, frame); // a legend that is built on an empty source has no swatches
  const views = await Bokeh.embed.add_document_standalone(doc, host);
  return {
    doc,
    dispose() {
      views.clear();
      doc.clear();
      Bokeh.documents.splice(Bokeh.documents.indexOf(doc), 1);
      cell.remove();
    },
  };
}

/** Keeps the buttons that are there, and with them the keyboard's focus. */
function drawTabs(bar, model) {
  const titles = model.get("tabs");
  while (bar.children.length > titles.length) bar.lastChild.remove();
  titles.forEach((title, index) => {
    const tab = bar.children[index] ?? bar.appendChild(Object.assign(element("button", ""), { role: "tab" }));
    if (tab.textContent !== title) Object.assign(tab, { textContent: title, title: `Show the ${title} plots` });
    tab.ariaSelected = index === model.get("tab");
    tab.onclick = () => {
      model.set("tab", index);
      model.save_changes();
    };
  });
}

function render({ model, el }) {
  const tabs = Object.assign(element("div", "nk-tabs"), { role: "tablist" });
  const grid = element("div", "nk-figures");
  const placeholder = element("div", "nk-placeholder");
  el.classList.add("nk-plots");
  el.append(tabs, grid, placeholder);

  let embedded = [];
  let embeddedFrom = null;
  let closed = false;

  async function paint() {
    drawTabs(tabs, model);
    placeholder.textContent = model.get("placeholder");
    const figures = closed ? [] : model.get("figures");
    if (!closed && grid.clientWidth === 0) return; // Bokeh cannot lay out what is hidden
    if (figures !== embeddedFrom) {
      embeddedFrom = figures;
      for (const each of embedded.splice(0)) each.dispose();
      embedded = await Promise.all(figures.map((figure) => embed(figure, model.get("frame"), grid)));
    }
    for (const { doc } of embedded) applyFrame(doc, model.get("frame"));
  }

  // Paints never overlap, and changes that arrive during one are covered by a single next one.
  let painting = Promise.resolve();
  let requested = false;
  function requestPaint() {
    if (requested) return;
    requested = true;
    painting = painting
      .then(() => new Promise(requestAnimationFrame))
      .then(() => {
        requested = false;
        return paint();
      })
      .catch((error) => {
        placeholder.textContent = `The plot could not be drawn: ${error.message}`;
        console.error(error);
      });
  }

  for (const name of ["tabs", "tab", "figures", "frame", "placeholder"]) model.on(`change:${name}`, requestPaint);
  const sizes = new ResizeObserver(requestPaint);
  sizes.observe(grid);
  const themes = new MutationObserver(() => embedded.forEach(({ doc }) => applyTheme(doc, document.body)));
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });

  return () => {
    closed = true;
    sizes.disconnect();
    themes.disconnect();
    requestPaint();
  };
}

export default { render };
