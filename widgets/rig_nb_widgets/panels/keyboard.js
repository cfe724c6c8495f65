// Sends the kernel the keys that are pressed in a panel, except while text is being typed.
const KEYS = /^([0-9]|Enter|ArrowLeft|ArrowRight)$/;

function render({ model, el }) {
  const pad = document.createElement("div");
  pad.className = "rig-nb-keyboard";
  pad.tabIndex = 0;
  pad.textContent = model.get("legend");
  el.append(pad);

  function onKey(event) {
    const panel = el.closest(".rig-nb-panel");
    if (!panel?.contains(event.target) || !KEYS.test(event.key)) return;
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("textarea, input")) return;
    // A button keeps its Enter, and a menu its arrows and the digits that spell a choice.
    if (event.target.matches(event.key === "Enter" ? "button" : "select")) return;
    event.preventDefault();
    event.stopPropagation();
    if (!event.repeat) model.send({ key: event.key, shown: model.get("shown") });
  }

  // On the window, this comes before Jupyter's own shortcuts, by which a digit turns the cell into a heading.
  window.addEventListener("keydown", onKey, true);
  return () => window.removeEventListener("keydown", onKey, true);
}

export default { render };
