import pytest
from support.batch_rows import extract
from support.interrupts import until

import rig_nb as rig


@pytest.mark.parametrize("others", [{"older_than": "30d"}, {"model": "gpt-4o-mini"}])
def test_clearing_other_answers_keeps_the_replies_that_no_job_has_taken(provider, others):
    provider.hold = True
    job = extract(2, background=True)
    until(lambda: any(call.startswith("GET") and call[-1].isdigit() for call in provider.calls))
    job.stop()
    until(lambda: job.done)
    provider.hold = False
    assert rig.batches()["state"].tolist() == ["completed"]
    rig.cache.clear(**others)
    assert extract(2)["number"].tolist() == [0, 1] and provider.sizes == [2]
