// Bokeh figures in a grid. panel.py joins `defineBokeh`, `BOKEH_VERSION`, this file, controls.js and panel.js.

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

function picked(value, settings) {
  return value?.variants ? value.variants[settings[value.by] ?? 0] : value;
}

/** The reverse of `pack` in page.py. */
function unpack(packed, settings) {
  const value = picked(packed, settings);
  if (Array.isArray(value)) return value.map((each) => unpack(each, settings));
  if (value === null || typeof value !== "object") return value;
  if (value.float32 || value.float64) {
    const { buffer, byteOffset, byteLength } = value.float32 ?? value.float64;
    const aligned = buffer.slice(byteOffset, byteOffset + byteLength);
    const { Float32NDArray, Float64NDArray } = sharedBokeh().require("core/util/ndarray");
    if (value.float64) return new Float64NDArray(new Float64Array(aligned), value.shape);
    return new Float32NDArray(new Float32Array(aligned), value.shape);
  }
  return Object.fromEntries(Object.entries(value).map(([name, each]) => [name, unpack(each, settings)]));
}

/** Bokeh paints on a canvas, which JupyterLab's style sheets do not reach. */
function applyTheme(doc, host) {
  const variable = (name) => getComputedStyle(host).getPropertyValue(name).trim();
  const paper = variable("--jp-layout-color0");
  const ink = variable("--jp-ui-font-color1");
  const faint = variable("--jp-border-color2");
  const font = variable("--jp-ui-font-family");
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
    if (model.type === "Text") model.text_color = ink;
    if (!["Figure", "LinearAxis", "LogAxis", "DatetimeAxis", "Grid", "Legend", "ColorBar"].includes(model.type)) continue;
    model.setv(Object.fromEntries(Object.entries(theme).filter(([name]) => name in model.properties)));
  }
}

// BokehJS rebuilds a legend for any new data, and leaves its swatches blank until a later paint: a flicker in a run.
function keepSwatches(legend) {
  const rebuild = legend?._render_items;
  if (!rebuild) return;
  legend._render_items = () => {
    rebuild.call(legend);
    legend._paint_glyphs();
  };
}

async function bokehIn(host, item, frame, settings) {
  const Bokeh = sharedBokeh();
  const doc = Bokeh.require("document").Document.from_json(item.doc);
  // Bokeh lays a figure out again for any change, so what holds no numbers is set only when it differs.
  const known = new Map();
  const outline = (_, value) => (ArrayBuffer.isView(value) ? value.length && Math.random() : value);
  const fill = (frame, settings) => {
    for (const [name, packed] of Object.entries(frame)) {
      const model = doc.get_model_by_name(name);
      if (!model) continue;
      const values = unpack(packed, settings);
      const now = JSON.stringify(values, outline);
      if (now !== known.get(name)) model.setv(values, { check_eq: false });
      known.set(name, now);
    }
  };
  applyTheme(doc, host);
  fill(frame, settings);
  const views = await Bokeh.embed.add_document_standalone(doc, host);
  for (const model of doc.all_models) if (model.type === "Legend") keepSwatches(views.find_one(model));
  return {
    fill,
    retheme: () => applyTheme(doc, host.isConnected ? host : document.body),
    dispose() {
      views.clear();
      doc.clear();
      Bokeh.documents.splice(Bokeh.documents.indexOf(doc), 1);
    },
  };
}

function listIn(host, name, gallery) {
  host.className = gallery ? "nk-gallery" : "nk-entries";
  let shown = "";
  return {
    fill(frame) {
      const entries = frame[name] ?? [];
      if (shown === (shown = JSON.stringify(entries))) return;
      host.replaceChildren(
        ...entries.map(({ text, details = "", images = [] }) => {
          const entry = Object.assign(element("div", "nk-entry"), { title: details });
          const words = element("div", "nk-entry-words");
          words.append(element("div", "", text), element("div", "nk-entry-details", details));
          entry.append(...images.map((src) => Object.assign(element("img", ""), { src, alt: "" })), words);
          return entry;
        }),
      );
    },
  };
}

/** A figure that stays from one showing to the next is not made again, and so keeps its zoom. */
class Figures {
  grid = element("div", "nk-figures");
  cells = new Map();

  async show(scene, figures, frame, settings) {
    const keyOf = ({ item, list }) => `${scene} ${list ?? picked(item, settings).root_id}`;
    const wanted = new Map(figures.map((figure) => [keyOf(figure), figure]));
    for (const [key, { cell, content }] of this.cells) {
      if (wanted.has(key)) continue;
      content?.dispose?.();
      cell.remove();
      this.cells.delete(key);
    }
    [...wanted].forEach(([key, { caption }], order) => {
      if (!this.cells.has(key)) {
        const cell = element("figure", "nk-figure");
        cell.append(element("figcaption", ""), element("div", "nk-canvas"));
        this.cells.set(key, { cell });
      }
      const { cell } = this.cells.get(key);
      if (this.grid.children[order] !== cell) this.grid.insertBefore(cell, this.grid.children[order] ?? null);
      if (cell.firstChild.title !== caption) Object.assign(cell.firstChild, { textContent: caption, title: caption });
    });
    for (const [key, { item, list, gallery }] of wanted) {
      const each = this.cells.get(key);
      const host = each.cell.lastChild;
      each.content ??= list ? listIn(host, list, gallery) : await bokehIn(host, picked(item, settings), frame, settings);
      if (each.frame !== frame || each.settings !== settings) each.content.fill(frame, settings);
      Object.assign(each, { frame, settings });
    }
  }

  retheme() {
    for (const { content } of this.cells.values()) content?.retheme?.();
  }
}
