"""Time rig-nb, with its defaults and an empty store, beside its peers against a loopback server.

Every trial is a new process. Its answers and the server's count of requests are checked. Contestants take
turns, and each figure is a median. Machines are noisy, so trust only a ratio from one run.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import in_kernel
from contestants import CONTESTANTS
from server import Server

HERE = Path(__file__).parent
PEERS = [name for name in CONTESTANTS if not name.startswith("rig-nb")]


class Bench:
    def __init__(self, server, peers, repeats):
        self.server, self.peers, self.repeats = server, peers, repeats
        # No real key or proxy is passed on, and the peers' telemetry and remote price lists are off.
        self.environment = {
            name: os.environ[name] for name in ("PATH", "HOME", "SYSTEMROOT") if name in os.environ
        }
        self.environment |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "dummy", "DO_NOT_TRACK": "1"}
        self.environment |= {
            "LITELLM_MODE": "PRODUCTION",
            "PYDANTIC_AI_NO_BANNER": "1",
            "HF_HUB_OFFLINE": "1",
        }
        for table in (
            "MODEL_COST_MAP",
            "ANTHROPIC_BETA_HEADERS",
            "AUTOROUTER_PRESETS",
            "BLOG_POSTS",
            "POLICY_TEMPLATES",
        ):
            self.environment[f"LITELLM_LOCAL_{table}"] = "True"

    def trial(self, name, work, size, at_once=None, *, home=None, requests=None, **behaviour):
        self.server.behave(**behaviour)
        with tempfile.TemporaryDirectory() as empty:
            command = [sys.executable, HERE / "trial.py", json.dumps([name, work, size, at_once])]
            environment = {**self.environment, "RIG_NB_HOME": home or empty}
            done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{name} failed at {work}:\n{done.stderr[-3000:]}")
        result = json.loads(done.stdout.splitlines()[-1]) | self.server.behave()
        if requests is not None and (result["right"], result["served"]) != (size, requests):
            sys.exit(
                f"{name} at {work}: expected {size} right answers from {requests} requests, but got {result}"
            )
        return result

    def race(self, ours, work, size, at_once=None, *, requests, per=1, **behaviour):
        times = {name: [] for name in [*ours, *self.peers]}
        for _ in range(self.repeats):
            for name, seconds in times.items():
                if name in ours or name == "sdk" or not seconds:  # peers far behind the SDK get one turn
                    seconds.append(
                        self.trial(name, work, size, at_once, requests=requests, **behaviour)["seconds"]
                    )
        medians = {name: statistics.median(seconds) for name, seconds in times.items()}
        fastest = min((name for name in medians if name not in ours), key=medians.get)
        for name, seconds in medians.items():
            ratio = f"  {medians[fastest] / seconds:.2f}x {fastest}" if name in ours else ""
            print(f"  {name:12} {seconds / per * 1000:10.3f} ms{ratio}")
        return medians


def extract(bench):
    """Extraction of 10,000 rows from an instant server, time a row (target 4x)"""
    bench.race(["rig-nb"], "extract", 10_000, requests=10_001, per=10_000)


def latency(bench):
    """10,000 rows, 200 ms answers, 512 at once (target: within 1.2x the server's own 4.0 s)"""
    seconds = bench.race(["rig-nb"], "extract", 10_000, 512, requests=10_001, latency=0.2)["rig-nb"]
    unaided = bench.trial("rig-nb", "extract", 10_000, requests=10_001, latency=0.2)["seconds"]
    print(
        f"  rig-nb takes {seconds / 4:.2f}x the server's time, and {unaided / 4:.2f}x when it must find the pace"
    )


def stream(bench):
    """A stream of 20,000 chunks to its final text (target 5.7x)"""
    bench.race(["rig-nb", "rig-nb core"], "stream", 20_000, requests=2, chunks=20_000)


def start(bench):
    """Import to first answer (target 2x)"""
    bench.race(["rig-nb"], "first_answer", 1, requests=1)


def calls(bench):
    """2,000 calls, one after another, time a call (targets 1.5x, and 2x for the core)"""
    bench.race(["rig-nb", "rig-nb core"], "calls", 2000, requests=2001, per=2000)


def replay(bench):
    """The same 100,000 rows again, from the store (target 119x)"""
    with tempfile.TemporaryDirectory() as home:
        bench.trial("rig-nb", "extract", 100_000, home=home, requests=100_001)
        again = [
            bench.trial("rig-nb", "extract", 100_000, home=home, requests=1) for _ in range(bench.repeats)
        ]
    ours = statistics.median(result["seconds"] for result in again)
    sdk = bench.trial("sdk", "extract", 100_000, requests=100_001)["seconds"]
    print(f"  rig-nb {ours:.2f} s, sdk {sdk:.1f} s: {sdk / ours:.0f}x")


def million(bench):
    """1,000,000 rows (targets: time a row within 1.3x that of 100,000; 1 GiB beyond the frames)"""
    small, large = (
        bench.trial("rig-nb", "extract", size, requests=size + 1) for size in (100_000, 1_000_000)
    )
    print(
        f"  {large['seconds']:.0f} s, {large['seconds'] / 10 / small['seconds']:.2f}x a row; {large['mib']:.0f} MiB"
    )


def faults(bench):
    """1,000 rows from a server that fails now and then (targets: all at 5%, 995 at 20%)"""
    for share in (0.05, 0.2):
        result = bench.trial("rig-nb", "extract", 1000, faults=share)
        print(f"  {share:.0%} faults: {result['right']} right in {result['seconds']:.1f} s")


def limits(bench):
    """5,000 rows from a server with limits (target: within 1.25x the least time)"""
    for title, least, behaviour in [
        ("32 at once, 200 ms answers", 5000 / 32 * 0.2, {"admits": 32, "latency": 0.2}),
        ("6,000 a minute", 49, {"rpm": 6000}),
        ("6,000 a minute, 200 ms answers", 49.2, {"rpm": 6000, "latency": 0.2}),
    ]:
        result = bench.trial("rig-nb", "extract", 5000, requests=5001, **behaviour)
        print(
            f"  {title}: {result['seconds']:.1f} s, {result['seconds'] / least:.2f}x; {result['throttled']} throttled"
        )


def load(bench):
    """%load_ext rig_nb (target 30 ms)"""
    in_kernel.load(bench.server, bench.environment, bench.repeats)


def magics(bench):
    """The magics in a real kernel (targets: within 1.15x the Python call, about 10 updates a second)"""
    in_kernel.magics(bench.server, bench.environment, bench.repeats)


def wide(bench):
    """Every other path, at a usual size and at ten times it (target: no more than eleven times the time)"""
    subprocess.run([sys.executable, HERE / "wide.py"], env=bench.environment, check=True)


WORK = {
    work.__name__: work
    for work in (extract, latency, stream, start, calls, replay, million, faults, limits, load, magics, wide)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(WORK)}; by default all")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.work) - WORK.keys():
        parser.error(f"there is no work named {', '.join(unknown)}")
    sys.stdout.reconfigure(line_buffering=True)
    print(
        f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    )
    with Server() as server:
        for name in arguments.work or WORK:
            print(f"\n{name}: {WORK[name].__doc__}")
            WORK[name](Bench(server, arguments.peers, arguments.repeats))


if __name__ == "__main__":
    main()
