import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig_nb_providers.types.durations import parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("7d", 604_800),
        (" 12 Hours ", 43_200),
        ("1m3.5s", 63.5),
        ("1h 30min", 5400),
        ("120ms", 0.12),
        ("2 weeks", 1_209_600),
        ("0s", 0),
        *((text, None) for text in ("", "7", "20270131", "2 months", "-1s", "soon", "1s later")),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == pytest.approx(seconds)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("0123456789. smhdwinİ٣"))
def test_any_text_gives_seconds_or_nothing(text):
    assert 0 <= (parse_duration(text) or 0) < float("inf")
