const TITLES = {
  insert: "Insert a layer",
  join: "Join the two with",
  input: "Add an input, which is joined in here",
  output: "Add an output, which starts here",
  rename: "Rename",
};

// Buttons for the layers on offer, and a field that narrows them. Enter there takes the best match.
function layerChooser({ families }, finish) {
  const search = make("input", { type: "text", placeholder: "Type to search", ariaLabel: "Layer" });
  const rows = families.map(([family, layers]) => {
    const choose = ([layer, title]) => make("button", { title, onclick: () => finish({ layer }) }, layer);
    return make("div", { className: "nk-diagram-family" }, make("span", {}, family), ...layers.map(choose));
  });
  const list = make("div", { className: "nk-diagram-layers" }, ...rows);
  const buttons = [...list.querySelectorAll("button")];
  let best;
  search.oninput = () => {
    const typed = search.value.trim().toLowerCase();
    const nameOf = (button) => button.textContent.toLowerCase();
    for (const each of buttons) each.hidden = !nameOf(each).includes(typed);
    for (const each of rows) each.hidden = !each.querySelector("button:not([hidden])");
    const left = buttons.filter((each) => !each.hidden);
    best = left.find((x) => nameOf(x) === typed) ?? left.find((x) => nameOf(x).startsWith(typed)) ?? left[0];
    for (const each of buttons) each.classList.toggle("nk-diagram-best", each === best);
  };
  search.onkeydown = (event) => {
    if (event.key === "Enter") best?.click();
    if (event.key === "ArrowDown") best?.focus();
  };
  search.oninput();
  return [search, list];
}

function portForm({ name, arrays, has_shape, edit }, finish) {
  const field = (label, input) => make("label", {}, make("span", {}, label), input);
  const named = make("input", { type: "text", value: name });
  const unsaid = edit === "rename" ? "as it is" : arrays.length ? "that of the array" : "such as 4, or 28, 28, 1";
  const shape = make("input", { type: "text", placeholder: unsaid });
  const done = () => finish({ name: named.value, shape: shape.value });
  for (const each of [named, shape]) each.onkeydown = (event) => event.key === "Enter" && done();
  const take = (array) => make("button", { onclick: () => ((named.value = array), named.focus()) }, array);
  const offer = arrays.length
    ? make("div", { className: "nk-diagram-family" }, make("span", {}, "Arrays"), ...arrays.slice(0, 30).map(take))
    : make("p", {}, "Several inputs or outputs train on arrays of their names, from an .npz or HDF5 file or a dict.");
  const ok = make("button", { className: "nk-diagram-best", onclick: done }, edit === "rename" ? "Rename" : "Add");
  return [field("Name", named), ...(has_shape ? [field("Shape", shape)] : []), offer, ok];
}

/** Asks what an edit still needs. `finish` gets that, or nothing if the user backs out. */
function dialogFor(asked, finish) {
  const close = make("button", { title: "Close (Escape)", onclick: () => finish() }, "×");
  const title = make("div", { className: "nk-diagram-title" }, TITLES[asked.edit], close);
  const parts = (asked.families ? layerChooser : portForm)(asked, finish);
  const dialog = make("dialog", { className: "nk-diagram-dialog", ariaLabel: TITLES[asked.edit] });
  dialog.append(make("div", {}, title, ...parts));
  dialog.onclick = (event) => event.target === dialog && finish(); // beside it
  dialog.onkeydown = (event) => {
    if (event.key === "Escape" || (event.key === "Enter" && event.target.matches("input"))) event.preventDefault();
    if (event.key === "Escape") finish();
  };
  return dialog;
}
