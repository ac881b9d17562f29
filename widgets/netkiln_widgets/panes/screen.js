// A notebook takes plain keys as commands even from a dropdown or a button: "r" for relu would turn the cell into
// raw text and remove the screen. JupyterLab listens on the document, so they are stopped just below it.
function onKey(event) {
  const screen = event.target.closest(".nk-workbench");
  if (!screen) return;
  const key = event.key?.toLowerCase();
  if (!event.ctrlKey && !event.metaKey) event.stopPropagation();
  else if ((key === "z" || key === "y") && !event.target.matches("input[type=text], textarea")) {
    event.preventDefault();
    event.stopImmediatePropagation(); // each view has this listener
    screen.querySelector(key === "y" || event.shiftKey ? ".nk-redo" : ".nk-undo").click();
  }
}

const usable = (element) => element?.isConnected && !element.disabled && element.offsetParent !== null;

// Where the keyboard goes on from a button that is gone: to its partner, or else to the nearest control that is left.
function successorOf(neighbours, screen) {
  const partners = neighbours.home.matches(".nk-controls") ? ".nk-pause, .nk-train" : ".nk-write";
  const scope = neighbours.home.matches(".nk-controls, .nk-notices > .nk-notice") ? neighbours.around : null;
  const partner = scope?.map((each) => [...each.querySelectorAll(partners)].find(usable)).find(Boolean);
  return partner ?? neighbours.after.find(usable) ?? neighbours.before.findLast(usable) ?? screen;
}

let clickedArrow = false;

// A button that is removed or disabled by its own click would drop the focus, and the keys with it, into the notebook.
function holdFocus(event) {
  const button = event.target.closest?.(".nk-workbench button");
  if (!button) return;
  const screen = button.closest(".nk-workbench");
  const controls = [...screen.querySelectorAll("button, input, select")];
  const [place, home, around] = [controls.indexOf(button), button.parentElement, []];
  for (let each = home; each !== screen.parentElement; each = each.parentElement) around.push(each);
  const neighbours = { home, around, before: controls.slice(0, place), after: controls.slice(place + 1) };
  screen.tabIndex = -1;
  clickedArrow = button.matches(".nk-move");
  watch(button, neighbours, screen, 100);
}

// Pause is watched for as long as it has the focus, since the end of a run disables it.
function watch(button, neighbours, screen, left) {
  const isLost = document.activeElement === document.body || document.activeElement === button;
  if (!isLost || !screen.isConnected) return;
  if (usable(button)) {
    const lasts = button.matches(".nk-pause") && document.activeElement === button;
    if (left || lasts) setTimeout(watch, 100, button, neighbours, screen, Math.max(left - 1, 0));
    return;
  }
  setTimeout(() => {
    if (![document.body, button].includes(document.activeElement)) return;
    const next = successorOf(neighbours, screen); // by now the kernel's other changes have come too
    next.focus({ preventScroll: true });
    if (next.matches(".nk-pause")) watch(next, neighbours, screen, 0);
  }, 100);
}

// The second half of a double click would take back a Pause, remove the next layer too, or hit whatever moved there.
function clickOnce(event) {
  if (event.detail > 1 && event.target.closest(".nk-workbench .jupyter-button:not(.nk-repeats)")) event.stopPropagation();
}

// The stack scrolls, so a new card or an error may appear out of sight.
function reveal(event) {
  if (event.animationName === "nk-reveal") {
    // An error about the output stands below the cards, and would seem to belong to whichever is above it.
    const cards = event.target.closest(".nk-output")?.previousElementSibling;
    if (cards) cards.scrollTop = cards.scrollHeight;
    else event.target.scrollIntoView({ block: "nearest" });
  }
  if (event.animationName !== "nk-follow" || !clickedArrow) return;
  clickedArrow = false; // the keyboard follows a layer that an arrow has moved
  const arrows = event.target.parentElement.querySelectorAll(".nk-move");
  [event.target, ...arrows].find(usable)?.focus();
}

// By selecting, since the clipboard's own interface is missing on a server without HTTPS.
function copy(event) {
  if (!event.target.matches(".nk-copy")) return;
  getSelection().selectAllChildren(event.target.nextElementSibling);
  event.target.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  setTimeout(() => (event.target.textContent = "Copy"), 2000);
}

const HELP_MS = 6000;

// The setting around an element, with its sentence from lazy_widgets.py as its tooltip.
function explained({ target }) {
  const field = target.closest?.(".nk-workbench [class*=nk-says-]");
  if (field) field.title = decodeURIComponent([...field.classList].find((x) => x.startsWith("nk-says-")).slice(8));
  return field;
}

// A tooltip needs a pointer that rests. So the sentence of a setting also shows when it gets the focus, until it is used.
function explain(event) {
  const field = explained(event);
  const words = field?.title;
  if (!words) return;
  const help = Object.assign(document.createElement("div"), { className: "nk-help", role: "tooltip", popover: "manual" });
  help.textContent = words.split("\n")[0];
  field.closest(".nk-workbench").appendChild(help).showPopover();
  const { left, top, bottom } = field.getBoundingClientRect();
  help.style.left = `${Math.max(Math.min(left, innerWidth - help.offsetWidth - 4), 0)}px`;
  help.style.top = `${top > help.offsetHeight + 4 ? top - help.offsetHeight - 2 : bottom + 2}px`;
  const over = new AbortController();
  const end = () => (over.abort(), help.remove());
  for (const type of ["focusout", "input", "wheel"]) addEventListener(type, end, { capture: true, signal: over.signal });
  setTimeout(end, HELP_MS);
}

const idOf = (element) => [...element.classList].find((name) => name.startsWith("nk-id-")).slice(6);

// The path under the pointer, and the index of the card that a drop there would come before.
function placeAt({ clientX, clientY }, card) {
  const under = document.elementFromPoint(clientX, clientY);
  if (!under || card.contains(under) || under.closest(".nk-stack") !== card.closest(".nk-stack")) return null;
  const list = under.closest(".nk-block-path, .nk-stack").querySelector(".nk-list");
  const middles = [...list.children].map((each) => each.getBoundingClientRect()).map((box) => box.top + box.height / 2);
  return { list, before: middles.filter((middle) => middle < clientY).length };
}

// With pointer events, which work by touch too, and which JupyterLab does not take for a drag of the cell.
function drag(start, send) {
  const grip = start.target.closest(".nk-grip");
  const card = grip.closest(".nk-card");
  const scroller = card.closest(".nk-cards");
  const over = new AbortController();
  let place = null;
  let marked = null;
  const unmark = () => marked?.classList.remove("nk-drop-before", "nk-drop-last");
  const move = (event) => {
    const { top, bottom } = scroller.getBoundingClientRect();
    scroller.scrollTop += event.clientY < top + 20 ? -12 : event.clientY > bottom - 20 ? 12 : 0;
    unmark();
    place = placeAt(event, card);
    marked = place && (place.list.children[place.before] ?? place.list);
    marked?.classList.add(marked === place.list ? "nk-drop-last" : "nk-drop-before");
  };
  const end = (event) => {
    over.abort();
    unmark();
    card.classList.remove("nk-dragged");
    if (place && event.type === "pointerup") send({ card: idOf(card), path: idOf(place.list), before: place.before });
  };
  start.preventDefault();
  card.classList.add("nk-dragged");
  grip.setPointerCapture(start.pointerId);
  grip.addEventListener("pointermove", move, { signal: over.signal });
  for (const type of ["pointerup", "pointercancel"]) grip.addEventListener(type, end, { signal: over.signal });
}

function render({ model, el }) {
  // The page has these once. Each workbench loads this file anew, so it takes over from the one before.
  globalThis.netkilnListeners?.abort();
  const { signal } = (globalThis.netkilnListeners = new AbortController());
  document.body.addEventListener("animationstart", reveal, { signal });
  document.body.addEventListener("click", clickOnce, { capture: true, signal });
  document.body.addEventListener("click", copy, { signal });
  document.body.addEventListener("focusin", explain, { signal });
  document.body.addEventListener("pointerover", explained, { signal });
  document.body.addEventListener("click", holdFocus, { signal });
  document.body.addEventListener("pointerdown", dragSplitter, { signal });
  document.body.addEventListener("keydown", keySplitter, { signal });
  document.body.addEventListener("dblclick", resetSplitter, { signal });
  // And these for each view, so that closing one leaves the others theirs.
  const closed = new AbortController();
  const onPointer = (event) => {
    const ours = event.target.closest(".nk-workbench")?.contains(el);
    if (ours && event.button === 0 && event.target.closest(".nk-grip")) drag(event, (drop) => model.send(drop));
  };
  document.body.addEventListener("keydown", (event) => onKey(event), { signal: closed.signal });
  document.body.addEventListener("pointerdown", onPointer, { signal: closed.signal });
  return () => closed.abort();
}

export default { render };
