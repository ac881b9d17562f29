// Opens the workbench notebook and runs its cell. Only a server started by `netkiln lab` loads this.
(() => {
  const SOURCE = "import netkiln as nk\nbench = nk.Workbench()\ndisplay(bench)";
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

  async function isRunning(kernel) {
    const question = { code: "", silent: true, user_expressions: { running: "'bench' in globals()" } };
    const reply = await kernel.requestExecute(question).done;
    return reply.content.user_expressions.running.data["text/plain"] === "True";
  }

  async function start({ commands, serviceManager, shell }) {
    const path = await findNotebook(serviceManager.contents);
    const restored = [...shell.widgets("main")].find((widget) => widget.context?.path === path);
    const panel = restored ?? (await commands.execute("docmanager:open", { path, factory: "Notebook" }));
    await panel.context.ready;
    await panel.sessionContext.ready;
    // After a page reload the kernel still has its workbench, and running the cell would replace it.
    if (await isRunning(panel.sessionContext.session.kernel)) return;

    shell.activateById(panel.id);
    shell.collapseLeft();
    await panel.revealed;
    while (shell.currentWidget !== panel && !panel.isDisposed) { // commands act on the current notebook
      panel.content.node.focus();
      await new Promise(requestAnimationFrame);
    }
    const index = panel.content.widgets.findIndex((cell) => isWorkbench(cell.model.toJSON()));
    if (index < 0) return;
    panel.content.deselectAll();
    panel.content.activeCellIndex = index;
    await commands.execute("notebook:run-cell");
    await panel.context.save(); // a reloaded page finds the screen through the saved output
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
