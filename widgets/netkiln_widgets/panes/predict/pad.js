// The browser's half of pad.py. It sends the pen's path, and the kernel draws that as suits the model.

const SIDE = 280;

function render({ model, el }) {
  const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [pad, ink] = [svg("svg"), svg("path")];
  pad.setAttribute("viewBox", `0 0 ${SIDE} ${SIDE}`);
  Object.assign(pad, { role: "img", ariaLabel: "Drawing pad" });
  pad.append(ink);
  el.classList.add("nk-pad");
  el.append(pad);

  let stroke = null;
  const draw = () => {
    const strokes = [...model.get("value"), ...(stroke ? [stroke] : [])];
    ink.setAttribute("d", strokes.map((each) => `M${each[0]}L${each.join(" ")}`).join(""));
  };
  const extend = ({ clientX, clientY }) => {
    const { left, top, width } = pad.getBoundingClientRect();
    const within = (pixels) => Math.round(Math.min(Math.max((pixels * SIDE) / width, 0), SIDE));
    stroke.push([within(clientX - left), within(clientY - top)]);
    draw();
  };
  pad.onpointerdown = (event) => {
    if (event.button !== 0 || !event.isPrimary) return;
    event.preventDefault();
    pad.setPointerCapture(event.pointerId);
    stroke = [];
    extend(event);
  };
  pad.onpointermove = (event) => stroke && event.isPrimary && extend(event);
  pad.onlostpointercapture = () => {
    if (!stroke) return;
    const strokes = [...model.get("value"), stroke];
    stroke = null;
    model.set("value", strokes);
    model.save_changes();
  };
  model.on("change:value", draw);
  draw();
  return () => model.off("change:value", draw);
}

export default { initialize: keepListening, render };
