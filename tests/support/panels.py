"""Using a panel without a browser."""

import time

import ipywidgets as w

from rig_nb_widgets.panels.keyboard import Keyboard
from rig_nb_widgets.panels.uploader import Uploader


def visible(widget):
    if widget.layout.display != "none":
        yield widget
        for child in getattr(widget, "children", ()):
            yield from visible(child)


def find(panel, kind, **traits):
    found = (widget for widget in visible(panel.widget) if isinstance(widget, kind))
    return [widget for widget in found if all(getattr(widget, k) == v for k, v in traits.items())]


def click(panel, label, nth=0):
    """Click as one does who has first looked at what is on show."""
    panel._resting = False
    find(panel, w.Button, description=label, disabled=False)[nth].click()


def double_click(panel, label, between=lambda: None):
    click(panel, label)
    between()
    find(panel, w.Button, description=label)[0].click()


def upload(panel, name, data, size=None):
    [uploader] = find(panel, Uploader)
    if uploader.receive({"kind": "begin", "name": name, "size": size or len(data)}):
        uploader.receive({"kind": "piece"}, [data])
        uploader.receive({"kind": "end"})


def press(panel, *keys):
    [keyboard] = find(panel, Keyboard)
    for key in keys:
        keyboard.receive({"key": key, "shown": keyboard.shown})


def shown(panel):
    return "".join(widget.value for widget in find(panel, w.HTMLMath))


def say(panel, text):
    find(panel, w.Textarea)[0].value = text
    click(panel, "Send")


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "It never came about."
        time.sleep(0.01)


def offered(panel, label):
    """Wait until a button can be clicked."""
    until(lambda: find(panel, w.Button, description=label, disabled=False))
