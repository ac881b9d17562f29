// The browser's half of sortable_table.py. A cell is [text, what it sorts by, tooltip], and is only ever set as text.

const MOST_ROWS = 500;
const collator = new Intl.Collator(undefined, { numeric: true });

/** Empty cells come last in both directions. */
function sorted(rows, column, direction) {
  if (column < 0) return rows;
  return [...rows].sort((first, second) => {
    const [a, b] = [first[column][1], second[column][1]];
    if (a === null || b === null) return (a === null) - (b === null);
    return direction * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
  });
}

function render({ model, el }) {
  el.classList.add("nk-table");
  let sorting = { heading: null, direction: 1 };
  let anchor = null; // the row from which a shift-click reaches

  function choose(keys) {
    model.set("chosen", keys);
    model.save_changes();
  }

  function clicked(event, key, keys) {
    const chosen = model.get("chosen");
    if (event.shiftKey && keys.includes(anchor)) {
      const ends = [keys.indexOf(anchor), keys.indexOf(key)];
      return choose([...new Set([...chosen, ...keys.slice(Math.min(...ends), Math.max(...ends) + 1)])]);
    }
    anchor = key;
    if (!(event.target.closest(".nk-tick") || event.ctrlKey || event.metaKey)) return choose([key]);
    choose(chosen.includes(key) ? chosen.filter((each) => each !== key) : [...chosen, key]);
  }

  function heading(text, numeric) {
    const own = sorting.heading === text;
    const button = make("button", { title: `Sort by ${text}`, name: `sort ${text}` }, text);
    button.onclick = () => {
      sorting = { heading: text, direction: own ? -sorting.direction : 1 };
      draw();
    };
    const ariaSort = own ? (sorting.direction > 0 ? "ascending" : "descending") : "none";
    return make("th", { ariaSort, className: numeric ? "nk-figures-column" : "" }, button);
  }

  function tick(tag, label, checked) {
    const box = make("input", { type: "checkbox", ariaLabel: label, title: label, name: label, checked });
    return make(tag, { className: "nk-tick" }, box);
  }

  function draw() {
    const focused = el.contains(document.activeElement) && document.activeElement.name;
    const { headings, rows: given } = model.get("contents");
    const rows = sorted(given, headings.indexOf(sorting.heading), sorting.direction);
    const [keys, chosen] = [rows.map((row) => row[0][0]), new Set(model.get("chosen"))];
    const colours = new Map(Object.entries(model.get("colours")));
    const numeric = headings.map((_, i) => rows.every((row) => typeof row[i][1] !== "string"));
    const head = make("tr", {}, ...headings.map((text, i) => heading(text, numeric[i])));
    const body = rows.slice(0, MOST_ROWS).map((cells, index) => {
      const key = keys[index];
      const cell = ([text, , tooltip], i) =>
        make("td", { title: tooltip || text, className: numeric[i] ? "nk-figures-column" : "" }, text);
      const row = make("tr", {}, ...cells.map(cell));
      if (model.get("choosable")) {
        row.prepend(tick("td", `Choose ${key}`, chosen.has(key)));
        row.firstChild.style.setProperty("--nk-swatch", colours.get(key) ?? "transparent");
        row.ariaSelected = chosen.has(key);
        row.onclick = (event) => clicked(event, key, keys);
      }
      return row;
    });
    if (model.get("choosable")) {
      const all = keys.length > 0 && keys.every((key) => chosen.has(key));
      head.prepend(tick("th", "Choose all", all));
      head.firstChild.onclick = () => choose(all ? [] : keys);
    }
    const parts = [make("thead", {}, head), make("tbody", {}, ...body)];
    const table = make("table", { ariaLabel: model.get("label") }, ...parts);
    const more = rows.length - MOST_ROWS;
    if (more > 0) table.createCaption().append(`${more.toLocaleString()} more rows. Sort to bring others to the top.`);
    el.replaceChildren(table);
    [...el.querySelectorAll("[name]")].find((each) => each.name === focused)?.focus({ preventScroll: true });
  }

  for (const name of ["contents", "chosen", "colours"]) model.on(`change:${name}`, draw);
  draw();
}

export default { initialize: keepListening, render };
