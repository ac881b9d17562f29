// Asks the kernel for a file, and hands it to the browser's downloads.

function render({ model, el }) {
  const button = document.createElement("button");
  Object.assign(button, { className: "jupyter-widgets jupyter-button widget-button", textContent: "Download CSV" });
  button.onclick = () => model.send({});
  el.append(button);
  const enable = () => (button.disabled = !model.get("ready"));
  model.on("change:ready", enable);
  enable();
  model.on("msg:custom", ({ name }, buffers) => {
    const href = URL.createObjectURL(new Blob(buffers));
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(URL.revokeObjectURL, 60_000, href);
  });
}

export default { initialize: keepListening, render };
