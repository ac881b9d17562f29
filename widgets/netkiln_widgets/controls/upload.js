// The browser's half of upload.py: files and folders that are chosen or dropped, sent in pieces.

const MESSAGE_BYTES = 1 << 21;
const MESSAGE_FILES = 500;
const FROM_JUPYTER = "application/x-jupyter-icontents"; // a drag from JupyterLab's file browser

/** [name, file] for all below a dropped file or folder. */
async function filesBelow(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((done, fail) => entry.file(done, fail))]];
  const [reader, found] = [entry.createReader(), []];
  for (let some; (some = await new Promise((done, fail) => reader.readEntries(done, fail))).length; ) {
    found.push(await Promise.all(some.filter((each) => !each.name.startsWith(".")).map(filesBelow)));
  }
  return found.flat(2);
}

async function dropped({ items }) {
  const files = [...items].filter((x) => x.kind === "file").map((x) => [x.webkitGetAsEntry(), x.getAsFile()]);
  return (await Promise.all(files.map(([entry, file]) => (entry ? filesBelow(entry) : [[file.name, file]])))).flat();
}

/** Lists of pieces, each list for one message. A large file takes many, and small ones share one. */
function* messagesOf(files) {
  let [pieces, room] = [[], MESSAGE_BYTES];
  for (const [name, file] of files) {
    let start = 0;
    do {
      const blob = file.slice(start, start + room);
      pieces.push({ name, start, blob });
      [start, room] = [start + blob.size, room - blob.size];
      if (room && pieces.length < MESSAGE_FILES) continue;
      yield pieces;
      [pieces, room] = [[], MESSAGE_BYTES];
    } while (start < file.size);
  }
  yield pieces;
}

function render({ model, el }) {
  const className = "jupyter-widgets jupyter-button widget-button";
  const chooser = (properties) => {
    const input = make("input", { type: "file", hidden: true, multiple: true, ...properties });
    input.onchange = async () => {
      await send(() => [...input.files].map((file) => [file.webkitRelativePath || file.name, file]));
      input.value = ""; // so that the same file can be chosen again
    };
    return input;
  };
  const [ofFiles, ofFolder] = [chooser({}), chooser({ webkitdirectory: true })];
  const button = make("button", { className, textContent: "Upload…", onclick: () => ofFiles.click() });
  button.title = "Use files from the computer that this browser runs on. You can also drop them here";
  const folder = make("button", { className, title: "Upload a folder", onclick: () => ofFolder.click() });
  folder.append(make("i", { className: "fa fa-folder-open" }));
  el.classList.add("nk-upload");
  el.classList.toggle("nk-drop-area", Boolean(model.get("words")));
  el.append(make("span", { textContent: model.get("words") }), button, folder, ofFiles);
  el.onclick = ({ target }) => target.closest("button, input") || button.click();

  let upload = null;
  let answer = () => {};
  const hear = (message) => message.upload === upload && answer(message.taken);
  model.on("msg:custom", hear);

  // Each message waits for the kernel's answer, so the percentage is true and nothing piles up on the way.
  async function send(list) {
    if (upload) return;
    upload = Math.random().toString(36);
    button.disabled = folder.disabled = true;
    try {
      const files = await list();
      const size = files.reduce((sum, [, file]) => sum + file.size, 0);
      const messages = [...messagesOf(files)];
      for (const [number, pieces] of messages.entries()) {
        button.textContent = `Sending ${Math.floor((100 * number) / messages.length)}%`;
        const buffers = await Promise.all(pieces.map(({ blob }) => blob.arrayBuffer()));
        const taken = new Promise((done) => (answer = done));
        const parts = pieces.map(({ name, start }) => [name, start]);
        model.send({ upload, size, parts, last: number === messages.length - 1 }, undefined, buffers);
        if (!(await taken)) break;
      }
    } catch (error) {
      model.send({ upload, unreadable: error.message });
    }
    upload = null;
    button.textContent = "Upload…";
    button.disabled = folder.disabled = false;
  }

  // A drop belongs to the innermost zone around it, and there to the first control that is in view.
  function zoneAt({ target }) {
    const zoneOf = (each) => each.closest?.(".nk-drop-zone") ?? each.closest?.(".nk-drop-area, .nk-workbench");
    const zone = zoneOf(target);
    const takes = (each) => each.matches(".nk-upload") && each.offsetParent && zoneOf(each) === zone;
    return zone && [zone, ...zone.querySelectorAll(".nk-upload")].find(takes) === el && zone;
  }

  let lit = null;
  function onDrag(event) {
    const paths = event.mimeData?.getData(FROM_JUPYTER);
    const zone = (paths || event.dataTransfer?.types.includes("Files")) && zoneAt(event);
    lit?.classList.remove("nk-dropping");
    if (!zone || event.type.endsWith("leave")) return;
    event.preventDefault();
    event.stopPropagation();
    if (paths) event.dropAction = event.proposedAction;
    if (!event.type.endsWith("drop")) return (lit = zone).classList.add("nk-dropping");
    if (!paths) return send(() => dropped(event.dataTransfer));
    const { serverRoot } = JSON.parse(document.getElementById("jupyter-config-data").textContent);
    model.send({ paths: paths.map((path) => `${serverRoot}/${path}`) });
  }

  const closed = new AbortController();
  for (const type of ["dragenter", "dragover", "dragleave", "drop"].flatMap((each) => [each, `lm-${each}`])) {
    document.addEventListener(type, onDrag, { capture: true, signal: closed.signal });
  }
  return () => {
    closed.abort();
    model.off("msg:custom", hear);
  };
}

export default { initialize: keepListening, render };
