"""Distilling and loosely matched quotes, at a size and at ten times it. Each runs in a new process.

Distilling has made-up vectors in place of an encoder, and a stand-in model that knows each row's label. `spread`
is how far the vectors lie from their label's centre: the more, the more examples the classifier needs.
"""

import json
import random
import resource
import subprocess
import sys
import time

import numpy as np
import pandas as pd

import rig_nb as rig
from rig_nb.extraction.quotes import Source
from rig_nb.jobs.distill.executor import Distilled

LABELS, WIDTH = [f"label {n}" for n in range(20)], 384


def distil(rows, spread):
    chance = np.random.default_rng(0)
    centres, truth = chance.normal(size=(len(LABELS), WIDTH)), chance.integers(len(LABELS), size=rows)
    frame = pd.DataFrame({"text": [f"row {n}" for n in range(rows)]})
    model = rig.FakeModel(
        lambda request: json.dumps({"label": LABELS[truth[int(request.messages[-1].text.split()[-1])]]})
    )
    aside = 0

    async def made_up(executor):
        nonlocal aside
        started, labels = time.process_time(), truth[executor._texts.positions]
        vectors = np.empty((rows, WIDTH), np.float16)
        for start in range(0, rows, 10_000):
            near = centres[labels[start : start + 10_000]]
            vectors[start : start + 10_000] = near + spread * chance.normal(size=near.shape)
        aside = time.process_time() - started
        return vectors

    Distilled._embed = made_up
    import rig_nb.jobs.distill.learner  # noqa: F401

    started = time.process_time()
    result = rig.extract(frame, {"label!": LABELS}, "{text}", model=model, distill=0.95)
    seconds, asked = time.process_time() - started - aside, (result["rig_source"] == "model").sum()
    agreed = (result["label"] == np.array(LABELS)[truth]).mean()
    return seconds, f"asked {asked:,}, agreement {agreed:.1%}"


def quotes(count):
    """A text with a hundred words for each quote. Every quote differs from it in case and spacing."""
    chance = random.Random(0)
    known = ["".join(chance.choices("abcdefghij", k=chance.randint(2, 8))) for _ in range(20_000)]
    words = chance.choices(known, k=100 * count)
    text, wanted = (
        " ".join(words),
        ["  ".join(words[at : at + 6]).upper() for at in range(0, len(words), 100)],
    )
    times = []
    for _ in range(5):
        started, source = time.process_time(), Source(text)
        assert all(map(source.find, wanted))
        times.append(time.process_time() - started)
    return min(times), f"{len(text):,} characters"


CASES = {
    "distil-easy": (100_000, lambda rows: distil(rows, 4)),
    "distil-middling": (100_000, lambda rows: distil(rows, 4.4)),
    "distil-hard": (100_000, lambda rows: distil(rows, 5)),
    "quotes": (500, quotes),
}


def measure(name, size):
    rig.configure(home=None)
    seconds, remark = CASES[name][1](int(size))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps([seconds, f"{remark}, {peak:,.0f} MiB"]))


def main(names):
    for name in names or CASES:
        times = []
        for size in (CASES[name][0], CASES[name][0] * 10):
            said = subprocess.check_output(
                [sys.executable, __file__, "--measure", name, str(size)], text=True
            )
            seconds, remark = json.loads(said.splitlines()[-1])
            times.append(seconds)
            print(f"{name}, {size:,}: {seconds:.2f} s of processor time; {remark}", flush=True)
        print(f"  {times[1] / times[0]:.1f}x")


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["--measure"] else main(sys.argv[1:])
