/** The content of a tab: a kernel's widget, or words that say why there is none. */

import { IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { Panel, Widget } from "@lumino/widgets";

import { icon } from "./icon";

const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";

export function button(label: string, act: () => unknown): HTMLButtonElement {
  const className = "jp-mod-styled jp-mod-accept";
  return Object.assign(document.createElement("button"), { className, textContent: label, onclick: () => act() });
}

/** Strings among the `parts` are text, never markup. */
export function element(tag: string, className: string, ...parts: (string | Node)[]): HTMLElement {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...parts);
  return made;
}

export class Stage extends Panel {
  /** Counts what has been put on the stage, so that an answer that comes late can tell that it is not wanted. */
  private turn = 0;

  constructor(private readonly rendermime: IRenderMimeRegistry) {
    super();
    this.addClass("nk-stage");
    this.node.tabIndex = -1;
  }

  /** Replaces what is shown with a message, and the controls that lead on from it. */
  say(heading: string, detail = "", ...controls: HTMLElement[]): void {
    this.clear();
    const parts = [element("h2", "", heading), element("p", "", detail), element("div", "nk-stage-ways", ...controls)];
    const node = element("div", "nk-stage-message", icon.element({ width: "48px" }), ...parts);
    node.role = "status";
    this.addWidget(new Widget({ node }));
  }

  /** Says `waiting` until `fetch` gives a widget's id. Neither that nor `failed` follows if the stage has moved on. */
  async present(waiting: string, fetch: () => Promise<string>, failed: (problem: string) => void): Promise<void> {
    this.say(waiting);
    const turn = this.turn;
    const wanted = () => turn === this.turn && !this.isDisposed;
    try {
      const id = await fetch();
      if (wanted()) await this.render(id);
    } catch (error) {
      if (wanted()) failed((error as Error).message);
    }
  }

  private render(id: string): Promise<void> {
    this.clear();
    const renderer = this.rendermime.createRenderer(WIDGET_VIEW);
    renderer.addClass("nk-fill");
    this.addWidget(renderer);
    return renderer.renderModel(
      this.rendermime.createModel({ data: { [WIDGET_VIEW]: { model_id: id } }, trusted: true }),
    );
  }

  private clear(): void {
    this.turn++;
    for (const child of [...this.widgets]) child.dispose();
  }
}
