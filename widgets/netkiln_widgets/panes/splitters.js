// A bar between two panes moves by pointer or by arrow keys, and a double click puts it back. Its name is that of a
// CSS variable: the share of their box that goes to the pane which it sizes.

const LEAST_SHARE = 0.1;
const KEY_SHARE = 0.03;

function splitterAt({ target }) {
  const bar = target.closest?.(".nk-workbench [role=separator][data-name]");
  if (!bar) return null;
  const holder = bar.closest(".nk-splitter");
  const isUpright = bar.getAttribute("aria-orientation") === "vertical";
  const [pane, box] = [holder.previousElementSibling, holder.parentElement].map((x) => x.getBoundingClientRect());
  const after = holder.nextElementSibling.getBoundingClientRect();
  const variable = `--nk-${bar.dataset.name}`;
  return {
    bar,
    // An upright bar sizes the pane on its left, and a level one the pane below it.
    share: isUpright ? pane.width / box.width : after.height / box.height,
    shareOf: (x, y) => (isUpright ? x / box.width : -y / box.height),
    reset: () => holder.parentElement.style.removeProperty(variable),
    resize(share) {
      const percent = 100 * Math.min(Math.max(share, LEAST_SHARE), 1 - LEAST_SHARE);
      holder.parentElement.style.setProperty(variable, `${percent}%`);
      bar.setAttribute("aria-valuenow", Math.round(percent));
    },
  };
}

function dragSplitter(start) {
  const splitter = start.button === 0 && splitterAt(start);
  if (!splitter) return;
  const { bar, share, shareOf, resize } = splitter;
  bar.setPointerCapture(start.pointerId);
  bar.onpointermove = ({ clientX, clientY }) => resize(share + shareOf(clientX - start.clientX, clientY - start.clientY));
  bar.onlostpointercapture = () => (bar.onpointermove = null);
}

function keySplitter(event) {
  const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  const splitter = way && splitterAt(event);
  if (!splitter) return;
  event.preventDefault();
  splitter.resize(splitter.share + KEY_SHARE * Math.sign(splitter.shareOf(...way)));
}

function resetSplitter(event) {
  splitterAt(event)?.reset();
}
