"""Jobs at their limits: memory with large photos, the wait for the first request, a budget, and a rate limit.

Each measure runs in a new process with an empty store, against the loopback server.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from server import Server

import rig_nb as rig

SCHEMA, MODEL = "id int!, label even|odd!", "gpt-4o-mini"


def tickets(size):
    return pd.DataFrame(
        {"text": [f"ticket #{n} says that the export button does nothing" for n in range(size)]}
    )


def with_photos(size):
    """Every row has its own text, so each is a request of its own with the photo read anew."""
    import numpy as np
    from PIL import Image

    path = Path(os.environ["RIG_NB_HOME"], "photo.jpg")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (1500, 2000, 3), "uint8")).save(
        path, quality=93
    )
    return tickets(size).assign(photo=str(path)), path.stat().st_size / 1e6


def photos():
    """600 rows with a 3 MB photo each, 1 s answers (target: under 800 MiB)"""
    frame, megabytes = with_photos(600)
    result = rig.extract(frame, SCHEMA, "{text}", attach="photo", model=MODEL, budget=float("inf"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{result['id'].count()} rows with a photo of {megabytes:.1f} MB; at most {peak:.0f} MiB in all"


def first_photo():
    """The first answer of 10,000 rows with a photo each (target: within 2 s)"""
    frame, started = with_photos(10_000)[0], time.perf_counter()
    job = rig.extract(
        frame, SCHEMA, "{text}", attach="photo", model=MODEL, budget=float("inf"), background=True
    )
    while not rig.cache.info().answers:
        time.sleep(0.05)
    seconds = time.perf_counter() - started
    job.stop()
    job.result()
    return f"{seconds:.2f} s"


def _pace(**options):
    frame = tickets(10_000)
    rig.extract(["A warm-up, #0"], SCHEMA, model=MODEL)
    started = time.perf_counter()
    assert rig.extract(frame, SCHEMA, model=MODEL, **options)["id"].count() == len(frame)
    return f"{(time.perf_counter() - started) / 4:.2f}x the server's own 4.0 s at 512 at once"


def pace():
    """10,000 rows, 200 ms answers, finding its own pace (target 1.2x)"""
    return _pace()


def budget():
    """The same, under a budget that it never nears (target 1.2x)"""
    return _pace(budget=5)


def packed_rate():
    """Rows a second under 600 requests a minute, alone and in packs of 25 (target 20x)"""
    from token_server import TokenServer

    frame, speeds = tickets(1550), []
    model = rig.model(MODEL, base_url=TokenServer(dict.fromkeys(frame["text"], "a")).url)
    for rows, pack in ((frame[:50], None), (frame[50:], 25)):
        started = time.perf_counter()
        assert rig.extract(rows, "label a|b!", model=model, rpm=600, pack=pack)["label"].count() == len(rows)
        speeds.append(len(rows) / (time.perf_counter() - started))
    return f"{speeds[0]:.1f} and {speeds[1]:.1f}: {speeds[1] / speeds[0]:.1f}x"


LATENCIES = {photos: 1, first_photo: 0, pace: 0.2, budget: 0.2, packed_rate: 0}
MEASURES = {measure.__name__: measure for measure in LATENCIES}


def main(names):
    with Server() as server:
        for name in names or MEASURES:
            server.behave(latency=LATENCIES[MEASURES[name]])
            print(f"{name}: {MEASURES[name].__doc__}", flush=True)
            with tempfile.TemporaryDirectory() as home:
                settings = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "dummy", "RIG_NB_HOME": home}
                command = [sys.executable, __file__, "--measure", name]
                done = subprocess.run(
                    command, env=os.environ | settings, capture_output=True, text=True, check=False
                )
            print(" ", done.stderr[-3000:] if done.returncode else done.stdout.splitlines()[-1], flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(MEASURES[sys.argv[2]]())
    else:
        main(sys.argv[1:])
