import logging

from support.endpoints import ANSWER, HI, KEY, Scripted, refusal

from rig_nb_providers.registry import model


async def test_the_log_shows_attempts_and_retries_without_keys(caplog):
    server = Scripted(refusal(503, f"No room for {KEY}", **{"retry-after": "0"}), ANSWER)
    m = model("custom/x", base_url=f"https://me:hunter22@h.test/v1?key={KEY}", transport=server)
    with caplog.at_level(logging.DEBUG, "rig_nb"):
        await m.complete(HI)
    assert caplog.text.count("POST https://h.test/v1/chat/completions") == 2
    assert "503: No room for [hidden]" in caplog.text and "Trying again in 0.01 s" in caplog.text
    assert KEY not in caplog.text and "hunter22" not in caplog.text
