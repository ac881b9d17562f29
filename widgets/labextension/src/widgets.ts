import { registerWidgetManager } from "@jupyter-widgets/jupyterlab-manager";
import { NotebookModel } from "@jupyterlab/notebook";
import { IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { Session } from "@jupyterlab/services";
import { Signal } from "@lumino/signaling";

/**
 * Lets `rendermime` show the session's widgets. ipywidgets serves only notebooks and consoles by itself, and keeps its
 * list of widget libraries private, so it is given all that it looks at in a notebook.
 */
export function manageWidgets(session: Session.ISessionConnection, rendermime: IRenderMimeRegistry): void {
  const { kernelChanged, statusChanged, connectionStatusChanged } = session;
  const sessionContext = { session, ready: Promise.resolve(), kernelChanged, statusChanged, connectionStatusChanged };
  const notebook = { sessionContext, model: new NotebookModel(), saveState: new Signal(session) };
  registerWidgetManager(notebook as never, rendermime, [].values());
}
