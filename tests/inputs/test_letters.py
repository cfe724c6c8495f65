from support.server import Say

import rig_nb as rig


def test_a_choice_is_shown_in_its_own_letters_at_every_attempt(server):
    model = rig.model("gpt-4o", info=rig.ModelInfo(schema=False, tools=False))
    for ask in (
        lambda: rig.prompt("A ferry", model, schema={"trade": ["Sjöfart", "Handel"]}),
        lambda: rig.extract(["A ferry"], {"trade": ["Sjöfart", "Handel"]}, model=model),
    ):
        server.script = [Say('{"trade": "boats"}'), Say('{"trade": "Sjöfart"}')]
        ask()
    for request in server.requests:
        said = " ".join(message["content"] for message in request["messages"])
        assert "Sjöfart" in said and "\\u00f6" not in said
    assert len(server.requests) == 4
