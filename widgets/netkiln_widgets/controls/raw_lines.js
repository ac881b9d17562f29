// The browser's half of raw_lines.py. Everything from a file is set as text.

const MARKS = [
  ["header", "header", "holds column names"],
  ["data", "first row", "is the first row of data"],
];

function line(model, { number, text, mark }) {
  const row = make("div", { className: "nk-raw-line" });
  row.dataset.mark = mark;
  for (const [kind, label, meaning] of model.get("markable") ? MARKS : []) {
    const title = `Line ${number} ${meaning}`;
    const button = make("button", { textContent: label, title, ariaLabel: title });
    button.ariaPressed = String(mark === kind);
    button.onclick = () => model.send({ kind, number });
    row.append(button);
  }
  row.append(make("i", { textContent: number }));
  row.append(make("span", { textContent: text }));
  return row;
}

function render({ model, el }) {
  el.classList.add("nk-raw-lines");
  const draw = () => {
    const focused = el.contains(document.activeElement) && document.activeElement.ariaLabel;
    el.replaceChildren(...model.get("lines").map((each) => line(model, each)));
    const buttons = [...el.querySelectorAll("button")];
    const kept = buttons.find((each) => each.ariaLabel === focused);
    if (kept) return kept.focus();
    // Below fifty lines of settings, the header would be out of sight.
    requestAnimationFrame(() => {
      const first = el.querySelector('[data-mark="header"], [data-mark="data"]');
      el.scrollTop = first ? first.offsetTop - 2 * first.offsetHeight : 0;
    });
  };
  model.on("change:lines", draw);
  model.on("change:markable", draw);
  draw();
}

export default { initialize: keepListening, render };
