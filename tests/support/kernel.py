"""A real IPython kernel, driven as a notebook's front end drives it."""

import ast
import os
import socket
import sys
from dataclasses import dataclass, field

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from rig_nb_providers import registry


@dataclass
class Cell:
    """What a cell left on the page. `updates` has each text that a display showed on the way."""

    outputs: list = field(default_factory=list)
    updates: list = field(default_factory=list)
    questions: list = field(default_factory=list)
    reply: dict = field(default_factory=dict)

    @property
    def ok(self):
        return self.reply["status"] == "ok"

    @property
    def text(self):
        return "\n".join(output.get("text/plain", "") for output in self.outputs)

    @property
    def html(self):
        return "\n".join(output.get("text/html", "") for output in self.outputs)

    @property
    def traceback(self):
        return "\n".join(self.reply.get("traceback", ()))


class Kernel:
    def __init__(self, folder, env=None, python=sys.executable):
        self.manager = KernelManager()
        self.manager._kernel_spec = KernelSpec(
            argv=[
                str(python),
                "-m",
                "ipykernel_launcher",
                "-f",
                "{connection_file}",
                "--HistoryManager.enabled=0",
            ]
        )
        # `%rig providers` looks for self-hosted servers, and must not find the developer's own.
        self._closed_port = socket.socket()
        self._closed_port.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{self._closed_port.getsockname()[1]}"
        hosts = [p.name for p in registry.providers() if p.spec.base_url and not p.spec.needs_key]
        parked = {f"{name.upper()}_BASE_URL": nowhere for name in hosts}
        self.manager.start_kernel(
            cwd=str(folder), env={**parked, **os.environ, "IPYTHONDIR": str(folder), **(env or {})}
        )
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(120)
        self._displays = {}

    def send(self, code, cell_id=None, allow_stdin=False, deleted=()):
        """Queue a cell, as Run All does. `deleted` has the ids of the cells deleted since the last one."""
        content = {"code": code, "silent": False, "store_history": True, "allow_stdin": allow_stdin}
        content["stop_on_error"] = False  # or the kernel would drop a cell sent just after one failed
        message = self.client.session.msg(
            "execute_request",
            content,
            metadata={"cellId": cell_id, "deletedCells": list(deleted)} if cell_id else {},
        )
        self.client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def run(self, code, *, cell_id=None, answers=None, interrupt_when=None, check=True, deleted=()):
        """Run a cell. `answers` are typed at its questions; `interrupt_when(cell)` says when to press Stop."""
        cell = self.collect(self.send(code, cell_id, answers is not None, deleted), answers, interrupt_when)
        assert cell.ok or not check or interrupt_when, cell.traceback
        return cell

    def collect(self, request, answers=None, interrupt_when=None):
        cell, answers = Cell(), list(answers or ())
        while True:
            if self.client.stdin_channel.msg_ready():
                cell.questions.append(self.client.get_stdin_msg()["content"]["prompt"])
                self.client.input(answers.pop(0))
            if interrupt_when and interrupt_when(cell):
                interrupt_when = None
                self.manager.interrupt_kernel()
            if not self.client.iopub_channel.socket.poll(20):
                continue
            message = self.client.get_iopub_msg()
            own = message["parent_header"].get("msg_id") == request
            if own and message["content"].get("execution_state") == "idle":
                break
            self._apply(message["msg_type"], message["content"], cell if own else Cell())
        while (reply := self.client.get_shell_msg(timeout=60))["parent_header"]["msg_id"] != request:
            pass
        cell.reply = reply["content"]
        return cell

    def _apply(self, kind, content, cell):
        display_id = content.get("transient", {}).get("display_id")
        if kind == "stream":
            cell.outputs.append({"text/plain": content["text"]})
        elif kind in ("display_data", "execute_result"):
            cell.outputs.append(self._displays.setdefault(display_id or object(), dict(content["data"])))
        elif kind == "update_display_data":
            self._displays[display_id].clear()
            self._displays[display_id].update(content["data"])
        if display_id:
            cell.updates.append(content["data"].get("text/plain", ""))

    def value(self, expression):
        """An expression's value, which must be a literal."""
        return ast.literal_eval(self.run(f"print(repr({expression}))").text.strip())

    def complete(self, code):
        """The texts that Tab at the end of `code` would lead to."""
        content = self.client.complete(code, reply=True, timeout=60)["content"]
        return [code[: content["cursor_start"]] + match for match in content["matches"]]

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel()
        self._closed_port.close()
