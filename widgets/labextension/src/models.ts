/** Keeps a widget whose state comes late after a reload from ending as "model not found". */

import { WidgetManager } from "@jupyter-widgets/jupyterlab-manager";
import { JupyterFrontEndPlugin } from "@jupyterlab/application";

export const modelsPlugin: JupyterFrontEndPlugin<void> = {
  id: "netkiln:late-models",
  description: "Finds a widget's model that came just as ipywidgets gave up on it.",
  autoStart: true,
  activate() {
    // ipywidgets looks for a model for two seconds, and does not look again after its last sleep. A screen takes about
    // that long to restore on a busy machine. A notebook's manager is out of reach, so all of them get the last look.
    const find = WidgetManager.prototype.get_model;
    WidgetManager.prototype.get_model = async function (id) {
      try {
        return await find.call(this, id);
      } catch (error) {
        if (this.has_model(id)) return find.call(this, id);
        throw error;
      }
    };
  },
};
