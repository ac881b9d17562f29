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

const [NARROW, LOW] = [300, 230]; // px

/** A function that gives a small figure's room to its data: smaller words, fewer ticks, and nothing at its sides. */
function fitterOf(doc) {
  const [figure] = doc.roots();
  const changes = []; // a model, whether the change is for a low figure or else a narrow one, and its two states
  const add = (model, isForLow, small) => {
    const usual = Object.fromEntries(Object.keys(small).map((name) => [name, model[name]]));
    changes.push([model, isForLow, small, usual]);
  };
  figure.toolbar_inner = true;
  for (const side of ["left", "right", "above", "below"]) {
    for (const model of figure[side]) {
      const isLevel = side === "above" || side === "below";
      if (model.type.endsWith("Axis")) {
        add(model, false, { major_label_text_font_size: "10px", major_tick_out: 3, major_label_standoff: 2 });
        add(model, true, { axis_label_text_font_size: "11px", axis_label_standoff: 0 });
        if ("desired_num_ticks" in model.ticker.properties) add(model.ticker, !isLevel, { desired_num_ticks: 3 });
      } else if (model.type === "Legend" && isLevel) {
        add(model, false, { label_text_font_size: "10px", glyph_width: 10, label_standoff: 2, spacing: 3 });
      } else if (model.type === "Legend") add(model, false, { visible: false });
    }
  }
  return ({ clientWidth, clientHeight }) => {
    if (!clientWidth) return;
    for (const [model, isForLow, small, usual] of changes) {
      model.setv((isForLow ? clientHeight < LOW : clientWidth < NARROW) ? small : usual);
    }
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
  const fit = fitterOf(doc);
  const sizes = new ResizeObserver(() => requestAnimationFrame(() => fit(host)));
  applyTheme(doc, host);
  fit(host);
  fill(frame, settings);
  const views = await Bokeh.embed.add_document_standalone(doc, host);
  for (const model of doc.all_models) if (model.type === "Legend") keepSwatches(views.find_one(model));
  sizes.observe(host);
  return {
    fill,
    painted: () => [[views.find_one(doc.roots()[0]).export("png").canvas, host]],
    retheme: () => applyTheme(doc, host.isConnected ? host : document.body),
    dispose() {
      sizes.disconnect();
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
    painted: () => [...host.querySelectorAll("img")].map((image) => [image, image]),
  };
}

/** Downloads a cell as a PNG file: its words, and its `pictures`, each with the element whose place it has. */
function savePicture(cell, pictures) {
  const box = cell.getBoundingClientRect();
  const size = { width: box.width * devicePixelRatio, height: box.height * devicePixelRatio };
  const canvas = Object.assign(element("canvas", ""), size);
  const pen = Object.assign(canvas.getContext("2d"), { imageSmoothingEnabled: false, textBaseline: "middle" });
  pen.fillStyle = getComputedStyle(cell).getPropertyValue("--jp-layout-color0");
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(-box.left, -box.top);
  for (const [picture, place] of pictures) {
    const { x, y, width, height } = place.getBoundingClientRect();
    const own = [picture.naturalWidth ?? picture.width, picture.naturalHeight ?? picture.height];
    const [wide, high] = own.map((side) => side * Math.min(width / own[0], height / own[1]));
    pen.drawImage(picture, x + (width - wide) / 2, y + (height - high) / 2, wide, high);
  }
  for (const words of cell.querySelectorAll("figcaption, .nk-entry-words > *")) {
    const [range, style] = [new Range(), getComputedStyle(words)];
    range.selectNodeContents(words);
    const { x, y, height } = range.getBoundingClientRect();
    Object.assign(pen, { font: `${style.fontWeight} ${style.fontSize} ${style.fontFamily}`, fillStyle: style.color });
    pen.fillText(words.textContent, x, y + height / 2, words.getBoundingClientRect().right - x);
  }
  const name = cell.firstChild.textContent.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 60);
  Object.assign(element("a", ""), { href: canvas.toDataURL(), download: `${name}.png` }).click();
}

/** An enlarged figure is a popover: it stays in its place in the document, and Escape or a click beside it ends it. */
function figureCell(pictures) {
  const cell = element("figure", "nk-figure");
  const tool = (icon, title, onclick) => Object.assign(element("button", `fa fa-${icon}`), { title, onclick });
  const enlarge = tool("expand", "Enlarge", () => {
    if (cell.popover) return cell.hidePopover();
    Object.assign(cell, { popover: "auto" }).showPopover();
  });
  cell.ontoggle = ({ newState }) => {
    const isLarge = newState === "open";
    if (!isLarge) cell.popover = null;
    Object.assign(enlarge, { className: `fa fa-${isLarge ? "compress" : "expand"}`, title: isLarge ? "Shrink" : "Enlarge" });
    enlarge.focus({ preventScroll: true });
  };
  const tools = element("div", "nk-figure-tools");
  tools.append(tool("download", "Save as a picture", () => savePicture(cell, pictures())), enlarge);
  cell.append(element("figcaption", ""), tools, element("div", "nk-canvas"));
  return cell;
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
      if (!this.cells.has(key)) this.cells.set(key, { cell: figureCell(() => this.cells.get(key).content.painted()) });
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
