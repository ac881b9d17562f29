// Opens the workbench notebook and runs its cell. Only a server started by `netkiln lab` loads this.
(() => {
  const SOURCE = "import netkiln as nk\nbench = nk.Workbench()\ndisplay(bench)";
  const WIDGET = "application/vnd.jupyter.widget-view+json";
  const KERNEL = { name: "python3", display_name: "Python 3 (ipykernel)", language: "python" };
  const NOTEBOOK = {
    nbformat: 4,
    nbformat_minor: 5,
    metadata: { kernelspec: KERNEL },
    cells: [
      { id: "workbench", cell_type: "code", source: SOURCE, metadata: {}, outputs: [], execution_count: null },
    ],
  };

  // Nothing but this exact text is ever run unasked, whoever wrote the notebook.
  const isWorkbench = (cell) => cell.cell_type === "code" && [cell.source].flat().join("") === SOURCE;

  /** The first of workbench.ipynb, workbench-2.ipynb, ... that holds the cell, or that is free and is then made. */
  async function findNotebook(contents) {
    const taken = new Set((await contents.get("", { content: true })).content.map((entry) => entry.name.toLowerCase()));
    for (let number = 1; ; number++) {
      const path = number === 1 ? "workbench.ipynb" : `workbench-${number}.ipynb`;
      if (!taken.has(path)) {
        // A rename refuses to replace a file, which a save would not.
        const draft = await contents.newUntitled({ type: "notebook" });
        await contents.save(draft.path, { type: "notebook", format: "json", content: NOTEBOOK });
        return (await contents.rename(draft.path, path)).path;
      }
      const file = await contents.get(path, { content: true }).catch(() => null); // unreadable, so not ours
      if (file?.content?.cells?.some(isWorkbench)) return path;
    }
  }

  /** How the kernel would display `bench`, or nothing if it has none. */
  async function runningBench(kernel) {
    const reply = await kernel.requestExecute({ code: "", silent: true, user_expressions: { bench: "bench" } }).done;
    return reply.content.user_expressions.bench.data;
  }

  /** The notebook's saved output may be older than the kernel's workbench, or missing. */
  function showAgain(cell, data) {
    const shown = cell.model.toJSON().outputs.map((output) => output.data?.[WIDGET]?.model_id);
    if (!data[WIDGET] || shown.includes(data[WIDGET].model_id)) return;
    cell.model.outputs.clear();
    cell.model.trusted = true;
    cell.model.outputs.add({ output_type: "display_data", data, metadata: {} });
  }

  async function run({ commands, shell }, panel, cell) {
    shell.activateById(panel.id);
    shell.collapseLeft();
    await panel.revealed;
    // Commands act on the current notebook.
    while (shell.currentWidget !== panel) {
      if (panel.isDisposed) return;
      panel.content.node.focus();
      await new Promise(requestAnimationFrame);
    }
    panel.content.deselectAll();
    panel.content.activeCellIndex = panel.content.widgets.indexOf(cell);
    await commands.execute("notebook:run-cell");
    await panel.context.save();
  }

  async function start(app) {
    const path = await findNotebook(app.serviceManager.contents);
    const restored = [...app.shell.widgets("main")].find((each) => each.sessionContext && each.context?.path === path);
    const panel = restored ?? (await app.commands.execute("docmanager:open", { path, factory: "Notebook" }));
    await panel.context.ready;
    await panel.sessionContext.ready;
    // After a page reload the kernel still has its workbench, and running the cell would replace it.
    const running = await runningBench(panel.sessionContext.session.kernel);
    const cell = panel.content.widgets.find((each) => isWorkbench(each.model.toJSON()));
    if (cell) await (running ? showAgain(cell, running) : run(app, panel, cell));
  }

  const plugin = {
    id: "netkiln-start:plugin",
    autoStart: true,
    activate(app) {
      app.restored
        .then(() => start(app))
        .catch((error) =>
          app.commands.execute("apputils:notify", {
            type: "error",
            message: `The workbench could not be opened: ${error.message}`,
            options: { autoClose: false },
          }),
        );
    },
  };

  // The container through which JupyterLab loads a prebuilt extension. With no imports, it needs no bundler.
  (window._JUPYTERLAB ??= {})["netkiln-start"] = {
    init() {},
    get: async () => () => ({ __esModule: true, default: plugin }),
  };
})();
