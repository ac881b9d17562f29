// A notebook takes plain keys as commands even from a dropdown or a button: "r" for relu would turn the cell into
// raw text and remove the screen. JupyterLab listens on the document, so they are stopped just below it.
function keepPlainKeys(event) {
  if (!event.ctrlKey && !event.metaKey && event.target.closest(".nk-workbench")) event.stopPropagation();
}

// The stack scrolls, so a new card or an error may appear out of sight.
function reveal(event) {
  if (event.animationName === "nk-reveal") event.target.scrollIntoView({ block: "nearest" });
}

function render() {
  document.body.addEventListener("animationstart", reveal); // added once, however many views there are
  const listener = (event) => keepPlainKeys(event); // one for each view, so that closing one leaves the others theirs
  document.body.addEventListener("keydown", listener);
  return () => document.body.removeEventListener("keydown", listener);
}

export default { render };
