// The tabs, and the controls that page.py declares. Elements are kept while they can be, and with them the focus.

function drawButtons(bar, titles, chosen, choose) {
  while (bar.children.length > titles.length) bar.lastChild.remove();
  titles.forEach((title, index) => {
    const tab = bar.children[index] ?? bar.appendChild(Object.assign(element("button", ""), { role: "tab" }));
    if (tab.textContent !== title) Object.assign(tab, { textContent: title, title: `Show ${title}` });
    tab.ariaSelected = index === chosen;
    tab.onclick = () => choose(index);
  });
}

// For each kind: its element, how a setting is written to it, and how one is read from it.
const CONTROLS = {
  tick: {
    make: () => Object.assign(element("input", ""), { type: "checkbox" }),
    write: (input, value) => (input.checked = value === 1),
    read: (input) => Number(input.checked),
  },
  choice: {
    make: () => element("select", ""),
    write(input, value, { choices }) {
      const labels = choices.map(([, label]) => label);
      if (String(labels) !== String([...input.options].map((each) => each.text))) {
        input.replaceChildren(...labels.map((label) => new Option(label)));
      }
      input.selectedIndex = Math.min(value, labels.length - 1);
    },
    read: (input) => input.selectedIndex,
  },
  count: {
    make: () => Object.assign(element("input", ""), { type: "number", min: 1 }),
    write(input, value, { most }) {
      input.max = most;
      if (document.activeElement !== input) input.value = Math.min(value + 1, most);
    },
    read: (input, { most }) => Math.min(Math.max(Math.round(input.valueAsNumber || 1), 1), most) - 1,
  },
  slider: {
    make: () => Object.assign(element("input", ""), { type: "range", min: 0 }),
    write(input, value, { choices }) {
      const last = choices.length - 1; // the present, which has no epoch of its own
      const distances = choices.slice(0, last).map(([epoch]) => Math.abs(epoch - value));
      const index = value === choices[last][0] || !last ? last : distances.indexOf(Math.min(...distances));
      Object.assign(input, { max: last, value: index, ariaValueText: choices[index][1] });
      input.disabled ||= !last;
      input.nextSibling.textContent = choices[index][1];
      input.nextSibling.classList.toggle("nk-past", index < last);
    },
    read: (input, { choices }) => choices[input.valueAsNumber][0],
  },
};

function drawControls(bar, controls, settings, blocked, change) {
  const names = controls.map(({ name }) => name);
  for (const each of [...bar.children]) if (!names.includes(each.dataset.name)) each.remove();
  controls.forEach((control, index) => {
    const { name, tip, kind, first, local } = control;
    let label = [...bar.children].find((each) => each.dataset.name === name);
    if (!label) {
      label = element("label", `nk-${kind}-control`);
      label.dataset.name = name;
      label.append(element("span", "", name), Object.assign(CONTROLS[kind].make(), { ariaLabel: name }));
      label.append(element("span", "nk-reading"));
    }
    if (bar.children[index] !== label) bar.insertBefore(label, bar.children[index] ?? null);
    const input = label.children[1];
    input.disabled = blocked && !local;
    label.title = input.disabled ? `${tip}, once the cell has finished` : tip;
    CONTROLS[kind].write(input, settings[name] ?? first, control);
    input.oninput = () => change(name, CONTROLS[kind].read(input, control));
  });
}
