from support.panels import until

from rig_nb_widgets import notebook
from rig_nb_widgets.elements import Html, View
from rig_nb_widgets.markup import Markup


def test_the_last_state_is_sent_again_for_a_page_that_was_loading(monkeypatch):
    sent = []
    monkeypatch.setattr(notebook, "_RESEND_SECONDS", 0.01)
    monkeypatch.setattr(notebook, "publish_display_data", lambda *_, **__: None)
    monkeypatch.setattr(Markup, "send_state", lambda self, key=None: sent.append(self.value))
    notebook.StoppableScreen(lambda: None).finish(View(Html("All done"), "All done"))
    until(lambda: sum("All done" in value for value in sent) >= 2)
    assert "All done" in sent[-1]
