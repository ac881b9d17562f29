// The browser's half of panel.py and live.py.

const NOTHING = {};
const WAITING = { figures: [], frame: {}, controls: [], note: "", placeholder: "Waiting for the kernel…" };

/** The plot that the user has chosen in a tab: the one that the kernel drew, or else one of the spares that it pushed. */
function chosenPage(model, tab) {
  const views = model.get("views")?.[tab] ?? [];
  const settings = model.get("settings") ?? NOTHING;
  const title = views.includes(settings[tab]) ? settings[tab] : views[0];
  const drawn = Object.fromEntries(Object.keys(WAITING).map((name) => [name, model.get(name) ?? WAITING[name]]));
  const spare = model.get("spares")?.[title];
  const other = spare ? { ...spare, figures: model.get("spare_figures")[title] } : WAITING;
  return { tab, views, title, settings, ...(!model.get("page") || model.get("page") === title ? drawn : other) };
}

/** The first figure of the predictions, which stands beside the loss. */
function pageBeside(model, open) {
  const page = open.title === "Loss" && model.get("page") ? chosenPage(model, "Predictions") : WAITING;
  return { ...page, figures: page.placeholder ? [] : page.figures.slice(0, 1) };
}

const QUICK_MS = 150; // for a paint and the three frames after it
const LONGEST_REST_MS = 10_000;

/**
 * After a slow paint, leaves the page as long again to itself. A browser paints before it reads its next message, so
 * without this it would draw every frame, ever later. Those that come meanwhile replace each other unseen.
 */
async function restAfter(began) {
  for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame); // Bokeh draws in one of these
  const rest = Math.min(performance.now() - began - QUICK_MS, LONGEST_REST_MS);
  if (rest < 1) return;
  await new Promise((done) => setTimeout(done, rest));
  if (globalThis.requestIdleCallback) await new Promise((done) => requestIdleCallback(done, { timeout: rest }));
}

function render({ model, el }) {
  const parts = ["run-bar", "run-status", "hints", "tabs", "plot-bar", "placeholder"];
  const [bar, status, hints, tabs, toolbar, placeholder] = parts.map((name) => element("div", `nk-${name}`));
  const [views, controls, note] = ["plot-views", "plot-controls", "plot-note"].map((name) => element("div", `nk-${name}`));
  const [figures, beside] = [new Figures(), new Figures()];
  const [head, sheet, own] = ["plot-head", "sheet-of-figures", "open-plot"].map((name) => element("div", `nk-${name}`));
  beside.grid.classList.add("nk-beside");
  tabs.role = views.role = "tablist";
  hints.role = "status";
  toolbar.append(views, controls, note);
  own.append(figures.grid, placeholder);
  sheet.append(own, beside.grid);
  head.append(tabs, toolbar);
  el.classList.add("nk-plots");
  el.dataset.lmSuppressShortcuts = true; // or a notebook takes plain keys as commands
  el.append(bar, status, head, sheet, hints); // hints come and go, and must not move the tabs
  let closed = false;
  let endRest = () => {};

  function send(name, value) {
    model.set(name, value);
    model.save_changes();
    endRest(); // the user does not wait
  }
  const change = (name, value) => send("settings", { ...model.get("settings"), [name]: value });

  function write(node, text) {
    if (node.textContent !== text) node.textContent = text;
  }

  async function paint() {
    if (closed) return Promise.all([figures, beside].map((each) => each.show(0, [], {}, NOTHING)));
    const page = chosenPage(model, model.get("tabs")[model.get("tab")]);
    write(status, model.get("status") ?? "");
    bar.style.setProperty("--nk-done", model.get("share_done") ?? 0);
    const lines = model.get("hints") ?? [];
    if (hints.textContent !== lines.join("")) hints.replaceChildren(...lines.map((x) => element("div", "nk-hint", x)));
    drawButtons(tabs, model.get("tabs"), model.get("tab"), (index) => send("tab", index));
    const titles = page.views.length > 1 ? page.views : [];
    drawButtons(views, titles, titles.indexOf(page.title), (index) => change(page.tab, titles[index]));
    drawControls(controls, page.controls, page.settings, Boolean(model.get("blocked")), change);
    write(note, (note.title = page.note));
    write(placeholder, page.placeholder);
    if (sheet.clientWidth === 0) return; // Bokeh cannot lay out what is hidden
    if (model.get("watched") === false) send("watched", true);
    const [scene, other] = [model.get("scene") ?? 0, pageBeside(model, page)];
    await Promise.all([
      figures.show(scene, page.figures, page.frame, page.settings),
      beside.show(scene, other.figures, other.frame, page.settings),
    ]);
  }

  // Paints never overlap, and changes that arrive during one are covered by a single next one.
  let painting = Promise.resolve();
  let requested = false;
  function requestPaint() {
    if (requested) return;
    requested = true;
    const before = painting;
    painting = (async () => {
      await before;
      await new Promise(requestAnimationFrame);
      requested = false;
      const began = performance.now();
      const wanted = new Promise((end) => (endRest = end));
      try {
        await paint();
      } catch (error) {
        placeholder.textContent = `The plot could not be drawn: ${error.message}`;
        console.error(error);
      }
      await Promise.race([restAfter(began), wanted]);
    })();
  }

  model.on("change", requestPaint);
  const sizes = new ResizeObserver(requestPaint);
  sizes.observe(sheet);
  const themes = new MutationObserver(() => [figures, beside].forEach((each) => each.retheme()));
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-name", "data-vscode-theme-kind"] });
  themes.observe(document.documentElement, { attributeFilter: ["theme"] });

  return () => {
    closed = true;
    sizes.disconnect();
    themes.disconnect();
    endRest();
    requestPaint();
  };
}

export default { initialize: keepListening, render };
