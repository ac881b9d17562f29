// The browser's half of value_fields.py. Everything from a model is set as text.

function controlsOf({ label, kind, span, choices, hint, most }) {
  const named = { ariaLabel: label, title: hint };
  const options = choices.map((each) => new Option(each, each));
  if (kind === "choice") return [make("select", named, ...options)];
  if (kind === "text") return [make("textarea", { ariaLabel: label, placeholder: hint, rows: 4, maxLength: most })];
  const box = make("input", { ...named, type: "text", maxLength: most });
  if (kind === "line") {
    const list = make("datalist", { id: `nk-${Math.random().toString(36).slice(2)}` }, ...options);
    box.setAttribute("list", list.id);
    return [box, list];
  }
  box.className = "nk-amount";
  if (!span) return [box];
  const [min, max, step] = span;
  return [make("input", { ...named, ariaLabel: `${label} slider`, type: "range", min, max, step }), box];
}

function render({ model, el }) {
  el.classList.add("nk-value-fields");
  const inputs = model.get("described").map((field, place) => {
    const controls = controlsOf(field);
    const name = make("span", { title: field.label }, field.label);
    el.append(make("div", { className: `nk-is-${field.kind}` }, name, make("div", {}, ...controls)));
    for (const each of controls) {
      each.oninput = () => {
        model.set("value", model.get("value").with(place, each.value));
        model.save_changes();
      };
    }
    return controls.filter((each) => "value" in each);
  });
  const fill = () => {
    for (const [place, value] of model.get("value").entries()) {
      for (const each of inputs[place]) if (each.value !== value) each.value = value;
    }
  };
  model.on("change:value", fill);
  fill();
  return () => model.off("change:value", fill);
}

export default { initialize: keepListening, render };
