const VIEWS = {
  units: ["Units", "Each unit and each weight"],
  blocks: ["Blocks", "Each layer as a block"],
  unrolled: ["In time", "The recurrent layer unrolled, with how far back learning reaches"],
};
// The label, the key and the tooltip of each.
const ACTIONS = {
  insert: ["Insert", "i", "Insert a layer at this arrow, or after this layer"],
  join: ["Join", "j", "Join this with another layer, which makes a skip or a branch"],
  input: ["+ Input", "n", "Add an input, and join it in here"],
  output: ["+ Output", "o", "Add an output that starts here"],
  rename: ["Rename", "r", "Give it another name, such as that of an array"],
  unfold: ["Unfold", " ", "Show the layers inside"],
  fold: ["Fold", " ", "Show these layers as one block"],
  remove: ["Remove", "delete", "Remove it"],
};
const KEY_NAMES = { " ": "Space", delete: "Delete" };

// Changes only what differs, so that weights glide to their new widths and nothing flickers.
function morph(old, wanted) {
  if (old.nodeName !== wanted.nodeName) return old.replaceWith(wanted);
  if (old.nodeType === Node.TEXT_NODE) return void (old.data !== wanted.data && (old.data = wanted.data));
  for (const name of old.getAttributeNames()) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [ours, theirs] = [[...old.childNodes], [...wanted.childNodes]];
  theirs.forEach((each, i) => (ours[i] ? morph(ours[i], each) : old.append(each)));
  for (const each of ours.slice(theirs.length)) each.remove();
}

function middleOf(element) {
  const { left, top, width, height } = element.getBoundingClientRect();
  return [left + width / 2, top + height / 2];
}

// The nearest item above (-1) or below (1).
function beside(from, items, way) {
  const [x, y] = middleOf(from);
  const far = items.map(middleOf).map(([a, b]) => (way * (b - y) > 12 ? 2 * Math.abs(a - x) + Math.abs(b - y) : Infinity));
  return far.some(Number.isFinite) ? items[far.indexOf(Math.min(...far))] : from;
}

function render({ model, el }) {
  const id = String(Math.random());
  const ended = new AbortController();
  const send = (what, more = {}) => model.send({ do: what, ...more });
  const button = (label, title, onclick) => make("button", { title, onclick }, label);
  const views = Object.entries(VIEWS).map(([name, [label, title]]) => [name, button(label, title, () => send("view", { name }))]);
  const actions = Object.entries(ACTIONS).map(([name, [label, key, title]]) => [
    name,
    button(label, `${title} (${KEY_NAMES[key] ?? key.toUpperCase()})`, () => act(name)),
  ]);
  const hint = make("span", { className: "nk-diagram-hint" });
  const switcher = make("div", { className: "nk-diagram-views" }, ...views.map(([, each]) => each));
  const tools = make("div", { className: "nk-diagram-tools" }, ...actions.map(([, each]) => each), hint);
  const save = button("SVG", "Save the diagram as SVG", () => send("save", { view: id }));
  const enlarge = button("⤢", "Give the diagram the room of the plots, or give it back", () => {
    enlarge.ariaPressed = el.classList.toggle("nk-diagram-large");
  });
  const stage = make("div", { className: "nk-diagram-stage", tabIndex: 0, role: "application" });
  stage.ariaLabel = "The network's diagram. The arrow keys select a layer or an arrow.";
  const words = make("span");
  const fix = button("", "Make this change (F)", () => (send("fix"), stage.focus()));
  const problem = make("div", { className: "nk-diagram-problem", role: "status" }, words, fix);
  const spoken = make("div", { className: "nk-diagram-spoken", ariaLive: "polite" });
  el.classList.add("nk-diagram");
  el.append(make("div", { className: "nk-diagram-bar" }, switcher, tools, save, enlarge), stage, problem, spoken);

  let selected = model.get("state").selected ?? "";
  let joining = ""; // the key of the first of two
  let dialog = null;
  let ahead = null; // what is typed while a dialog is on its way
  const can = (key) => model.get("facts").can?.[key] ?? [];
  const itemOf = (key) => stage.querySelector(`[data-key="${CSS.escape(key)}"]`);

  function mark() {
    for (const each of stage.querySelectorAll("[data-key]")) {
      each.toggleAttribute("data-selected", each.dataset.key === selected || each.dataset.key === joining);
      each.toggleAttribute("data-unfit", Boolean(joining) && !can(each.dataset.key).includes("join"));
    }
    const offered = joining || !itemOf(selected) ? [] : can(selected);
    for (const [name, each] of actions) each.hidden = !offered.includes(name);
    hint.textContent = joining ? "Now choose the layer to join it with." : "Click a layer or an arrow to edit.";
    hint.classList.toggle("nk-diagram-asking", Boolean(joining));
    hint.hidden = offered.length > 0;
  }

  function draw() {
    const { view, views: offered = [] } = model.get("facts");
    for (const [name, each] of views) Object.assign(each, { hidden: !offered.includes(name), ariaPressed: name === view });
    switcher.hidden = offered.length < 2;
    if (!model.get("picture")) return;
    const svg = new DOMParser().parseFromString(model.get("picture"), "image/svg+xml").documentElement;
    if (stage.firstChild) morph(stage.firstChild, svg);
    else stage.append(svg);
    mark();
  }

  function tell() {
    const state = model.get("state");
    words.textContent = words.title = state.problem || model.get("note");
    Object.assign(fix, { textContent: `Fix: ${state.fix}`, hidden: !state.fix });
    problem.hidden = !words.textContent && !state.fix;
  }

  // The kernel's answers to quick presses of a key come late, so only a selection of its own is taken from it.
  function follow() {
    const state = model.get("state");
    if (state.moves !== moves) [moves, selected, joining] = [state.moves, state.selected, ""];
    tell();
    mark();
  }
  let moves = model.get("state").moves;

  function select(key) {
    selected = key;
    mark();
    itemOf(key)?.scrollIntoView({ block: "nearest" });
    spoken.textContent = itemOf(key)?.firstChild.textContent ?? "";
    send("select", { key });
  }

  function act(name, more = {}) {
    const about = { key: selected, revision: model.get("facts").revision };
    stage.focus({ preventScroll: true });
    if (name === "join" && !more.other) return void ((joining = selected), mark());
    if (name.endsWith("fold")) return send("fold", about);
    if (name === "remove") return send(name, about);
    ahead = { keys: [], until: Date.now() + 5000 };
    send("ask", { ...about, ...more, edit: name, view: id, about: { ...about, ...more } });
  }

  function joinWith(key) {
    if (key === joining || !can(key).includes("join")) return;
    const first = joining;
    joining = "";
    act("join", { key: first, other: key });
    mark();
  }

  function close() {
    dialog?.remove();
    dialog = null;
  }

  function hear(message) {
    if (message.view !== id) return;
    if (message.do === "save") {
      const href = URL.createObjectURL(new Blob([message.svg], { type: "image/svg+xml" }));
      make("a", { href, download: "network.svg" }).click();
      return void setTimeout(() => URL.revokeObjectURL(href), 10_000);
    }
    close();
    dialog = dialogFor(message, (answer) => {
      if (answer) send(message.edit, { ...message.about, ...answer });
      close();
      stage.focus({ preventScroll: true });
    });
    el.append(dialog);
    dialog.showModal(); // above the page, since the diagram may be small
    const { left, top } = stage.getBoundingClientRect();
    dialog.style.left = `${Math.max(Math.min(left + 8, innerWidth - dialog.offsetWidth - 8), 0)}px`;
    dialog.style.top = `${Math.max(Math.min(top, innerHeight - dialog.offsetHeight - 8), 0)}px`;
    const [field, early] = [dialog.querySelector("input"), ahead?.keys ?? []];
    ahead = null;
    field.select();
    field.focus();
    field.value = early.filter((key) => key.length === 1).join("") || field.value;
    field.dispatchEvent(new Event("input"));
    if (early.includes("Enter")) field.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
  }

  stage.onclick = (event) => {
    const key = event.target.closest("[data-key]")?.dataset.key ?? "";
    close();
    stage.focus({ preventScroll: true });
    if (joining && key) return joinWith(key);
    joining = "";
    select(key);
  };
  stage.ondblclick = () => {
    const usual = selected.includes(">") ? ["insert"] : ["unfold", "fold", "rename"];
    const name = !dialog && usual.find((each) => can(selected).includes(each));
    if (name) act(name);
  };
  stage.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key !== "Escape" && ahead?.until > Date.now()) return void (ahead.keys.push(event.key), event.preventDefault());
    const key = event.key === "Backspace" ? "delete" : event.key.toLowerCase();
    const isFit = (each) => !joining || can(each).includes("join");
    const order = (model.get("facts").order ?? []).filter(isFit).map(itemOf).filter(Boolean);
    const at = order.indexOf(itemOf(selected));
    const steps = { arrowright: at + 1, arrowleft: at - 1, home: 0, end: order.length - 1 };
    const action = Object.keys(ACTIONS).find((name) => ACTIONS[name][1] === key && can(selected).includes(name));
    if (key in steps || key === "arrowup" || key === "arrowdown") {
      const next = key in steps || at < 0 ? order[Math.max(steps[key] ?? 0, 0)] : beside(order[at], order, key === "arrowup" ? -1 : 1);
      if (next) select(next.dataset.key);
    } else if (key === "escape") {
      const stays = joining;
      joining = "";
      select(stays);
    } else if (key === "enter" && joining) joinWith(selected);
    else if (key === "enter" && selected.includes(">") && can(selected).includes("insert")) act("insert");
    else if (key === "enter") el.closest(".nk-workbench")?.querySelector(".nk-card.nk-selected input")?.focus();
    else if (key === "f" && !fix.hidden) send("fix");
    else if (action && !joining) act(action);
    else return;
    event.preventDefault();
  };
  const comeBack = ({ key, target }) => {
    const ours = target.closest?.(".nk-card.nk-selected")?.closest(".nk-workbench").contains(el);
    if (key === "Escape" && ours) stage.focus();
  };
  document.body.addEventListener("keydown", comeBack, { capture: true, signal: ended.signal });

  // The outer size, so that a scroll bar that comes or goes cannot start another layout.
  let room = "";
  let waiting;
  const measure = () => {
    const [width, height] = [Math.max(stage.offsetWidth - 14, 0), Math.max(stage.offsetHeight - 2, 0)];
    try {
      if (room !== (room = `${width} ${height}`)) send("room", { view: id, width, height });
    } catch {
      // Its kernel has gone. The last picture stays, and shrinks with its box.
    }
  };
  const watcher = new ResizeObserver(() => {
    clearTimeout(waiting);
    waiting = setTimeout(measure, room ? 100 : 0);
  });
  watcher.observe(stage);

  let frame = 0; // a slow page skips pictures
  const redraw = () => (frame ||= requestAnimationFrame(() => ((frame = 0), draw())));
  const listeners = { "change:picture": redraw, "change:facts": redraw, "change:state": follow, "change:note": tell, "msg:custom": hear };
  for (const [name, each] of Object.entries(listeners)) model.on(name, each);
  draw();
  follow();
  return () => {
    ended.abort();
    watcher.disconnect();
    clearTimeout(waiting);
    for (const [name, each] of Object.entries(listeners)) model.off(name, each);
  };
}

export default { initialize: keepListening, render };
