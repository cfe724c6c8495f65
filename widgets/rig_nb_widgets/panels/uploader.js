// The Attach button. Jupyter's server drops the connection on a message of more than 10 MiB, so a file is
// sent in pieces, each after the kernel has taken the one before.
const PIECE_BYTES = 1 << 20;

function render({ model, el }) {
  const input = Object.assign(document.createElement("input"), { type: "file", multiple: true, hidden: true });
  const button = document.createElement("button");
  button.className = "jupyter-widgets jupyter-button widget-button";
  button.style.cssText = "width:auto;padding:0 14px";
  button.textContent = "Attach";
  button.onclick = () => input.click();
  el.append(button, input);

  let onReply = () => {};
  model.on("msg:custom", (reply) => onReply(reply));
  const send = (message, buffers) =>
    new Promise((resolve) => {
      onReply = resolve;
      model.send(message, undefined, buffers);
    });

  async function upload(file) {
    if (!(await send({ kind: "begin", name: file.name, size: file.size })).wanted) return;
    for (let start = 0; start < file.size; start += PIECE_BYTES) {
      button.textContent = `Attaching… ${Math.floor((100 * start) / file.size)}%`;
      const piece = await file.slice(start, start + PIECE_BYTES).arrayBuffer().catch(() => null);
      if (!piece || !(await send({ kind: "piece" }, [piece])).wanted) break;
    }
    await send({ kind: "end" });
  }

  input.onchange = async () => {
    const files = [...input.files];
    input.value = "";
    button.disabled = true;
    await send({ kind: "busy", busy: true });
    for (const file of files) await upload(file);
    await send({ kind: "busy", busy: false });
    button.disabled = false;
    button.textContent = "Attach";
  };
  // An upload ends with its page, so a reloaded page must not be left waiting for one.
  model.send({ kind: "busy", busy: false });
}

export default { render };
