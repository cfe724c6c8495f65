import subprocess
import sys
from contextlib import suppress

import dask.dataframe as dd
import pandas as pd
from support.server import Fail

import rig_nb as rig
from rig_nb.dask.partition_budget import PartitionBudget


def test_a_partition_that_is_computed_again_counts_the_attempts_that_may_have_been_billed(server):
    server.answer = lambda _: Fail(502)
    data = dd.from_pandas(pd.DataFrame({"text": list("abcdef")}), npartitions=1)
    model = rig.model("gpt-4o", prices=rig.Prices(1, 1000), max_retries=0)
    lazy = rig.generate(data, "{text}", model=model, max_tokens=20, budget=0.2)
    for _ in range(4):
        with suppress(rig.ExtractionStopped):
            lazy.compute(scheduler="sync")
    assert 0 < len(server.requests) * 0.02 <= 0.2


def test_a_worker_that_is_killed_leaves_a_note_of_all_that_it_reserved(server):
    code = """
import os, rig_nb as rig
from rig_nb.dask.partition_budget import PartitionBudget
from rig_nb.runtime import bridge
budget = PartitionBudget(1, "part")
for _ in range(3):
    if not budget.try_reserve(0.2):
        bridge.wait(bridge.Work(lambda: budget.reserve(rig.model("gpt-4o"), 0.2, float)))
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert 0.6 <= PartitionBudget(1, "part").spent < 0.66
