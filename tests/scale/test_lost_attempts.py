from contextlib import suppress

import dask.dataframe as dd
import pandas as pd
from support.server import Fail

import rig_nb as rig


def test_a_partition_that_is_computed_again_counts_the_attempts_that_may_have_been_billed(server):
    server.answer = lambda _: Fail(502)
    data = dd.from_pandas(pd.DataFrame({"text": list("abcdef")}), npartitions=1)
    model = rig.model("gpt-4o", prices=rig.Prices(1, 1000), max_retries=0)
    lazy = rig.generate(data, "{text}", model=model, max_tokens=20, budget=0.2)
    for _ in range(4):
        with suppress(rig.ExtractionStopped):
            lazy.compute(scheduler="sync")
    assert 0 < len(server.requests) * 0.02 <= 0.2
