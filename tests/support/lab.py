"""JupyterLab or Notebook 7 on loopback, driven through Chromium.

with start_lab(tmp_path, env={"RIG_NB_HOME": ...}) as lab:
    lab.open(["%load_ext rig_nb", "%prompt Hi"])
    lab.run_all()
    assert "Hello" in lab.output(1).inner_text()
    assert lab.outside_requests == []
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import nbformat
from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
TIMEOUT = 90

_NOTEBOOK = "window.jupyterapp.shell.currentWidget"
# The server outlives any one test, so it starts before that test's own environment is cleaned.
_SECRETS = ("_API_KEY", "_BASE_URL", "_ACCESS_TOKEN")
_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    # Every cell stays in the page, in view or not, so that tests can find it.
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}


class Lab:
    """One browser page. `outside_requests` lists what it tried to load from elsewhere; none gets through."""

    def __init__(self, page, origin, token, folder, front_end):
        self.page = page
        self.front_end = front_end
        self.folder = folder
        self.outside_requests = []
        self._origin = origin
        self._token = token
        page.set_default_timeout(TIMEOUT * 1000)
        page.context.route(lambda url: urlsplit(url).netloc != urlsplit(origin).netloc, self._refuse)

    def open(self, sources):
        """Open a new notebook of code cells, with a kernel of its own, and return its path."""
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        path = self.folder / f"notebook-{secrets.token_hex(4)}.ipynb"
        nbformat.write(notebook, path)
        self.open_file(path)
        return path

    def open_file(self, path):
        """Open a notebook in `folder`. It is untrusted unless this Lab saved it exactly as it is."""
        route = "doc/tree" if self.front_end == "jupyterlab" else "notebooks"
        self.page.goto(f"{self._origin}/{route}/{path.name}?reset&token={self._token}")
        self._wait_for_page()

    def reload(self):
        """Save the notebook and reload the page. The kernel lives on."""
        self.open_file(self.save())

    def _wait_for_page(self):
        self._wait_for_kernel()
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")
        self.page.evaluate("window.jupyterapp.shell.collapseLeft()")

    def command(self, name, **arguments):
        """Run one of JupyterLab's commands to its end."""
        script = "async ([name, args]) => { await window.jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def run(self, index, *, wait=True):
        # In one step, since a widget that takes the focus makes its own cell the active one.
        script = f"""index => {{
            {_NOTEBOOK}.content.activeCellIndex = index;
            window.running = window.jupyterapp.commands.execute('notebook:run-cell');
        }}"""
        self.page.evaluate(script, index)
        if wait:
            self.wait()

    def execute(self, source, *, wait=True):
        """Add a cell at the end, run it and return its output area."""
        script = f"""source => {{
            const model = {_NOTEBOOK}.model.sharedModel;
            model.addCell({{cell_type: 'code', source, metadata: {{trusted: true}}}});
            return model.cells.length - 1;
        }}"""
        index = self.page.evaluate(script, source)
        self.run(index, wait=wait)
        return self.output(index)

    def clear(self):
        """Remove all cells but the first, as a notebook always has one."""
        self.page.evaluate(f"(m => m.deleteCellRange(1, m.cells.length))({_NOTEBOOK}.model.sharedModel)")

    def wait(self):
        """Wait for the cell that `run` last started."""
        self.page.evaluate("async () => { await window.running }")

    def run_all(self):
        self.command("notebook:run-all-cells")

    def interrupt(self):
        self.command("notebook:interrupt-kernel")

    def restart(self):
        """Restart the kernel, and wait for the new one."""
        self.page.evaluate(f"async () => {{ await {_NOTEBOOK}.sessionContext.restartKernel() }}")
        self._wait_for_kernel()

    def save(self):
        """Save the notebook, and return its path."""
        self.page.evaluate(f"{_NOTEBOOK}.context.save()")
        return self.folder / self.page.evaluate(f"{_NOTEBOOK}.context.path")

    def double_click(self, locator):
        """Two clicks on one spot, 200 ms apart, whatever has come to be there by the second."""
        locator.hover()
        for _ in range(2):
            self.page.mouse.down()
            self.page.mouse.up()
            self.page.wait_for_timeout(200)

    def set_theme(self, theme):
        """Switch to "Light" or "Dark"."""
        self.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        self.page.locator(f"body[data-jp-theme-name='JupyterLab {theme}']").wait_for(state="attached")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-Cell-outputArea")

    def screenshot(self, path, index=None):
        """Photograph one cell, or the window."""
        (self.page if index is None else self.cell(index)).screenshot(path=path)

    def _wait_for_kernel(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )

    def _refuse(self, route):
        self.outside_requests.append(route.request.url)
        route.abort()


@contextmanager
def start_lab(root, *, env=None, front_end="jupyterlab", width=1200, height=1000):
    """Start a server that keeps all its files under `root`. Its kernels also get `env`."""
    folder = root / "notebooks"
    folder.mkdir(parents=True)
    token = secrets.token_hex(16)
    with _server(root, folder, token, env or {}, front_end) as origin, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-background-networking", "--disable-component-update"]
        )
        context = browser.new_context(viewport={"width": width, "height": height})
        yield Lab(context.new_page(), origin, token, folder, front_end)


@contextmanager
def _server(root, folder, token, env, front_end):
    for plugin, values in _SETTINGS.items():
        path = root / "settings" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    folders = {
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "IPYTHONDIR": "ipython",
    }
    command = [
        *(sys.executable, "-m", front_end, "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
        f"--ServerApp.root_dir={folder}",
        "--LabApp.expose_app_in_browser=True",
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    inherited = {
        k: v for k, v in os.environ.items() if not k.endswith(_SECRETS) and not k.startswith("RIG_NB_")
    }
    own = {name: str(root / path) for name, path in folders.items()} | {"JUPYTER_TOKEN": token}
    log = root / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, env=inherited | own | env, stdout=output, stderr=output)
    try:
        yield _origin(root / "runtime", process, log)
    finally:
        process.terminate()
        process.wait(TIMEOUT)


def _origin(runtime, process, log):
    deadline = time.monotonic() + TIMEOUT
    while process.poll() is None and time.monotonic() < deadline:
        for path in runtime.glob("jpserver-*.json"):
            if text := path.read_text():
                return f"http://127.0.0.1:{json.loads(text)['port']}"
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
