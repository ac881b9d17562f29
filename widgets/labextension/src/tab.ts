/** A workbench in a tab, with a kernel of its own that lasts as long as the tab. */

import { Dialog, MainAreaWidget, showDialog } from "@jupyterlab/apputils";
import { PathExt } from "@jupyterlab/coreutils";
import { IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { ServiceManager, Session } from "@jupyterlab/services";
import { Signal } from "@lumino/signaling";

import { icon } from "./icon";
import { call, onLoss } from "./kernel";
import { button, element, Stage } from "./stage";
import { manageWidgets } from "./widgets";

const PATIENCE_MS = 4000;

/** All that is needed to find a tab's kernel again after a reload, or to start it anew. */
export type Place = {
  id: string;
  label: string;
  /** The kernel's working folder, from Jupyter's root. */
  folder: string;
  /** The name of what to open in that folder, or nothing for a sample. */
  file: string;
};

export class WorkbenchTab extends MainAreaWidget<Stage> {
  session: Session.ISessionConnection | null = null;
  /** Emits a kernel's name once netkiln has been loaded in it. */
  readonly worked = new Signal<this, string>(this);
  private readonly rendermime: IRenderMimeRegistry;
  private connecting?: Promise<void>;
  private holdsWork = false;
  private asking = false;

  constructor(
    readonly place: Place,
    private readonly services: ServiceManager.IManager,
    rendermime: IRenderMimeRegistry,
    private kernelName: string,
  ) {
    const own = rendermime.clone();
    super({ content: new Stage(own) });
    this.rendermime = own;
    this.id = place.id;
    this.toolbar.hide();
    const caption = `netkiln workbench: ${PathExt.join(place.folder, place.file) || "/"}`;
    Object.assign(this.content.title, { label: place.label, icon, caption, dataset: { type: "netkiln-workbench" } });

    // At once, because the first to connect to a kernel carries its widgets, and a console's would go with the console.
    const model = [...services.sessions.running()].find((each) => each.path === this.sessionPath);
    if (model?.kernel) {
      this.adopt(services.sessions.connectTo({ model }));
      this.kernelName = model.kernel.name;
      this.holdsWork = true;
    }
    this.open();
  }

  override dispose(): void {
    if (this.isDisposed) return;
    super.dispose();
    // A kernel that is still starting can be shut down only once it is there.
    void Promise.allSettled([this.connecting]).then(() => this.shutDown());
  }

  protected override onCloseRequest(): void {
    if (this.asking) return;
    this.asking = true;
    void this.mayClose().then((may) => (may ? this.dispose() : (this.asking = false)));
  }

  private open(): void {
    const { file } = this.place;
    const heading = file ? `${file} could not be opened` : "The workbench could not be opened";
    void this.content.present(
      file ? `Opening ${file}…` : "Starting the workbench…",
      () => this.fetch(),
      (problem) => this.offer(heading, problem, "Try again"),
    );
  }

  private async fetch(): Promise<string> {
    await (this.connecting ??= this.connect().finally(() => (this.connecting = undefined)));
    const kernel = this.session?.kernel;
    if (!kernel || this.isDisposed) throw new Error("The kernel did not start.");
    // Loading apart lets the widget manager take stock of the kernel before the screen's widgets begin to arrive.
    await call(kernel, "load");
    this.worked.emit(kernel.name);
    const widget = await call(kernel, "workbench", this.place.file);
    this.holdsWork = true;
    return widget;
  }

  private get sessionPath(): string {
    return PathExt.join(this.place.folder, this.place.id);
  }

  private async connect(): Promise<void> {
    const kernel = this.session?.kernel;
    if (kernel?.name === this.kernelName && kernel.status !== "dead") return;
    await this.shutDown();
    const wanted = {
      path: this.sessionPath,
      name: this.place.label,
      type: "netkiln",
      kernel: { name: this.kernelName },
    };
    this.adopt(await this.services.sessions.startNew(wanted));
  }

  private adopt(session: Session.ISessionConnection): void {
    this.session = session;
    manageWidgets(session, this.rendermime);
    onLoss(session, this, (how) => {
      if (session !== this.session) return;
      this.holdsWork = false;
      this.offer(
        `The kernel ${how}`,
        "What was on the screen went with it. Files that you saved are safe.",
        "Start again",
      );
    });
  }

  private async shutDown(): Promise<void> {
    const { session } = this;
    this.session = null;
    await (session?.kernel && session.kernel.status !== "dead" ? session.shutdown() : session?.dispose());
  }

  /** Says what went wrong, with a button that opens the workbench again and a choice of kernels for it. */
  private offer(heading: string, detail: string, again: string): void {
    const specs = Object.values(this.services.kernelspecs.specs?.kernelspecs ?? {});
    const kernels = specs.flatMap((each) => (each?.language === "python" ? [each] : []));
    const choice = document.createElement("select");
    choice.append(
      ...kernels.map((each) => new Option(each.display_name, each.name, false, each.name === this.kernelName)),
    );
    choice.onchange = () => (this.kernelName = choice.value);
    const controls = kernels.length > 1 ? [element("label", "", "Kernel", choice)] : [];
    this.content.say(
      heading,
      detail,
      ...controls,
      button(again, () => this.open()),
    );
  }

  private async mayClose(): Promise<boolean> {
    const stake = await this.atStake();
    if (!stake) return true;
    this.activate();
    const { button } = await showDialog({
      title: `Close ${this.place.label}?`,
      body: `${stake} Closing the tab shuts its kernel down.`,
      buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: "Close and discard" })],
      defaultButton: 0,
    });
    return button.accept;
  }

  /** What closing would lose, as sentences. */
  private async atStake(): Promise<string> {
    const kernel = this.session?.kernel;
    if (!kernel) return "";
    const busy = "The kernel does not answer, and may hold work that is not saved.";
    const late = new Promise<string>((resolve) => setTimeout(resolve, PATIENCE_MS, busy));
    const own = this.holdsWork ? await Promise.race([call(kernel, "at_stake").catch(() => busy), late]) : "";
    const others = [...this.services.sessions.running()]
      .filter((each) => each.kernel?.id === kernel.id && each.path !== this.sessionPath)
      .map((each) => `${each.name} uses the same kernel.`);
    return [own, ...others].join(" ").trim();
  }
}
