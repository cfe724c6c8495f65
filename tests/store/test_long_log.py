import pandas as pd

import rig_nb as rig
from rig_nb.results import tables


def test_a_log_of_many_pages_reads_as_if_it_were_one(monkeypatch):
    model = rig.FakeModel(lambda _: "An answer")
    for number in range(7):  # only the second page has any system text
        rig.prompt(f"Question {number}", model=model, system="Be brief." if number == 4 else None)
    whole = rig.runs(), rig.runs("turn"), rig.cost()
    monkeypatch.setattr(tables, "_PAGE", 3)
    for expected, paged in zip(whole, (rig.runs(), rig.runs("turn"), rig.cost()), strict=True):
        pd.testing.assert_frame_equal(paged, expected)
    assert len(whole[0]) == 7
