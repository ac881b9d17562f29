// The browser's half of browse.py: a dialog with the files of the kernel's computer.

const UNITS = ["bytes", "kB", "MB", "GB", "TB"];

function sizeWords(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), UNITS.length - 1);
  return `${+(bytes / 1000 ** power).toPrecision(3)} ${UNITS[power]}`;
}

function render({ model, el }) {
  const button = (label, title, onclick) =>
    make("button", { className: "jupyter-widgets jupyter-button widget-button", title, onclick }, label);
  const [place, list, note] = ["place", "list", "note"].map((name) => make("div", { className: `nk-browse-${name}` }));
  const search = make("input", { type: "search", placeholder: "Search this folder", ariaLabel: "Search this folder" });
  let here = "";
  const look = (folder, words = "") => model.send({ folder, words: (search.value = words) });
  const choose = (path) => {
    dialog.close();
    model.send({ path });
  };
  const whole = button("Use this folder", "Open all its images or sounds", () => choose(here));
  const foot = make("footer", {}, note, whole, button("Cancel", "Close without a choice", () => dialog.close()));
  const dialog = make("dialog", { className: "nk-browse", ariaLabel: "Choose a file" }, place, search, list, foot);
  dialog.dataset.lmSuppressShortcuts = true;
  dialog.onclose = () => dialog.remove();
  search.oninput = () => look(here, search.value);

  function show({ folder, crumbs, entries, remark }) {
    if (!dialog.open) return;
    here = folder;
    place.replaceChildren(...crumbs.map(([name, path]) => make("button", { onclick: () => look(path) }, name)));
    list.replaceChildren(
      ...entries.map(([name, path, size]) => {
        const isFolder = size === null;
        const icon = make("i", { className: `fa fa-${isFolder ? "folder" : "file"}` });
        const onclick = ({ detail }) => detail < 2 && (isFolder ? look(path) : choose(path));
        const words = [make("span", {}, name), make("small", {}, isFolder ? "" : sizeWords(size))];
        return make("button", { onclick }, icon, ...words);
      }),
    );
    note.textContent = remark;
    search.focus();
  }

  const open = button("Browse…", "Choose a file or a folder from those beside the notebook", () => {
    el.appendChild(dialog).showModal();
    look(here);
  });
  model.on("msg:custom", show);
  el.append(open);
  return () => model.off("msg:custom", show);
}

export default { initialize: keepListening, render };
