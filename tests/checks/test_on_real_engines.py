from protocols.test_real_servers import ollama as ollama

from rig_nb.api.check import check


def assert_true_of_a_small_text_model(table):
    """So small a model may get a fact wrong, but each mechanism works or is named as missing."""
    rows = table.set_index("check")
    assert set(rows.loc[["usage", "streaming"], "result"]) == {"ok"}, repr(table)
    for name in ("text", "schema"):
        assert rows.at[name, "result"] == "ok" or "The answer was" in rows.at[name, "advice"], repr(table)
    assert table["cost_usd"].tolist() == [0] * 6


def test_the_local_engine():
    assert_true_of_a_small_text_model(table := check("local/smollm2-135m"))
    assert table.set_index("check").at["image", "result"] == "unsupported"


def test_ollama(ollama):
    assert_true_of_a_small_text_model(table := check(ollama()))
    assert table.set_index("check").at["tools", "result"] == "unsupported"
    assert "not found. Check the model" in check(ollama("absent"))["advice"].iloc[0]
