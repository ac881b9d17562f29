// The browser's half of table_preview.py. Everything from a file is set as text.

function menu(model, column, property, label) {
  const choices = new Set([...model.get("choices")[property], column[property]]);
  const select = make("select", { ariaLabel: `${label} of ${column.name}`, title: `${label} of this column` });
  select.append(...[...choices].map((choice) => new Option(choice, choice, false, choice === column[property])));
  select.disabled = !model.get("editable");
  select.onchange = () => {
    model.send({ name: column.name, property, value: select.value });
    select.value = column[property]; // until the kernel agrees
  };
  return select;
}

function heading(model, column) {
  const cell = make("th", {}, make("div", { className: "nk-column-name", title: column.name }, column.name));
  if (column.role) {
    cell.dataset.role = column.role;
    cell.append(make("div", {}, menu(model, column, "role", "Role"), menu(model, column, "kind", "Kind")));
    cell.append(make("div", { className: "nk-column-note", title: column.note }, column.note));
  }
  return cell;
}

function body(columns) {
  const cell = (column, row) => {
    const text = column.cells[row];
    const made = make("td", { className: text === null ? "nk-gap" : "", title: text ?? "" }, text ?? "gap");
    made.dataset.role = column.role ?? "";
    return made;
  };
  const rows = columns[0]?.cells.map((_, row) => make("tr", {}, ...columns.map((column) => cell(column, row))));
  return make("tbody", {}, ...(rows ?? []));
}

function render({ model, el }) {
  el.classList.add("nk-grid");
  const draw = () => {
    const focused = el.contains(document.activeElement) && document.activeElement.ariaLabel;
    const columns = model.get("columns");
    const head = make("thead", {}, make("tr", {}, ...columns.map((column) => heading(model, column))));
    el.replaceChildren(make("table", {}, head, body(columns)));
    [...el.querySelectorAll("select")].find((each) => each.ariaLabel === focused)?.focus();
  };
  model.on("change:columns", draw);
  model.on("change:editable", draw);
  model.on("change:choices", draw);
  draw();
}

export default { initialize: keepListening, render };
