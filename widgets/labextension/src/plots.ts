/** The plots of whatever trains in a notebook's kernel, in a tab beside it. */

import { ILayoutRestorer, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette, MainAreaWidget, WidgetTracker } from "@jupyterlab/apputils";
import { PathExt } from "@jupyterlab/coreutils";
import { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";
import { UUID } from "@lumino/coreutils";

import { icon } from "./icon";
import { call, onLoss } from "./kernel";
import { button, Stage } from "./stage";

const DOCK = "netkiln:dock-plots";

class PlotsTab extends MainAreaWidget<Stage> {
  /** The kernel has no panel for this tab, and gets one when it is next connected. */
  private wanting = false;

  constructor(readonly notebook: NotebookPanel) {
    super({ content: new Stage(notebook.content.rendermime) });
    this.id = `netkiln-plots-${UUID.uuid4()}`;
    this.toolbar.hide();
    this.content.title.icon = icon;
    this.name();
    notebook.context.pathChanged.connect(this.name, this);
    notebook.disposed.connect(this.dispose, this);

    const session = notebook.sessionContext;
    onLoss(session, this, (how, replaced) => (replaced ? this.follow() : this.wait(`The kernel ${how}`)));
    // Asking at that moment puts the panel ahead of the cells of "Restart Kernel and Run All".
    session.connectionStatusChanged.connect((_, status) => {
      if (status === "connected" && this.wanting) this.follow();
    }, this);
    this.content.say("Waiting for the notebook's kernel…");
    void session.ready.then(() => this.follow());
  }

  private name(): void {
    this.content.title.label = `Plots: ${PathExt.basename(this.notebook.context.path)}`;
  }

  private wait(heading: string): void {
    this.wanting = true;
    this.content.say(heading, "The plots come back when the notebook has a running kernel.");
  }

  private follow(): void {
    if (this.isDisposed) return;
    const kernel = this.notebook.sessionContext.session?.kernel;
    if (!kernel) return this.wait("The notebook has no kernel");
    this.wanting = false;
    void this.content.present(
      "Waiting for the notebook's kernel…",
      () => call(kernel, "plots"),
      (problem) =>
        this.content.say(
          "There are no plots",
          problem,
          button("Try again", () => this.follow()),
        ),
    );
  }
}

export const plotsPlugin: JupyterFrontEndPlugin<void> = {
  id: "netkiln:plots",
  description: "Docks netkiln's live plots beside a notebook.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ILayoutRestorer, ICommandPalette],
  activate(app, notebooks: INotebookTracker, restorer: ILayoutRestorer | null, palette: ICommandPalette | null) {
    const tabs = new WidgetTracker<PlotsTab>({ namespace: "netkiln-plots" });

    app.commands.addCommand(DOCK, {
      label: "Dock netkiln Plots",
      caption: "Show the plots of whatever trains in this notebook beside it",
      isEnabled: () => notebooks.currentWidget !== null,
      async execute({ path }) {
        const notebook = path ? notebooks.find((each) => each.context.path === path) : notebooks.currentWidget;
        if (!notebook) return;
        const docked = tabs.find((each) => each.notebook === notebook);
        if (docked?.parent) return app.shell.activateById(docked.id);
        docked?.dispose(); // restored, but left out by a layout that was saved before it came
        const tab = new PlotsTab(notebook);
        notebook.context.pathChanged.connect(() => void tabs.save(tab), tab);
        app.shell.add(tab, "main", { ref: notebook.id, mode: "split-right", activate: false, type: "netkiln plots" });
        await tabs.add(tab);
      },
    });
    palette?.addItem({ command: DOCK, category: "netkiln" });
    app.contextMenu.addItem({ command: DOCK, selector: ".jp-Notebook", rank: 45 });

    const path = (tab: PlotsTab) => tab.notebook.context.path;
    void restorer?.restore(tabs, {
      command: DOCK,
      args: (tab) => ({ path: path(tab) }),
      name: path,
      when: notebooks.restored,
    });
  },
};
