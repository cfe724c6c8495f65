"""What it costs to classify BANKING77 into its 77 labels: a plain loop, openaivec, and each of rig-nb's savings.

Give the CSV files, with the columns text and category (github.com/PolyAI-LDN/task-specific-datasets, CC BY 4.0).
It needs litellm and openai, and for their lines openaivec and the distill extra. Every contestant is a new
process with an empty store.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Literal

import pandas as pd

MODEL = "gpt-4o-mini"
INSTRUCTION = "Classify the customer's message."
OPTIONS = {
    "default": {},
    "pack=25": {"pack": 25},
    "pack=100": {"pack": 100},
    "pack=auto": {"pack": "auto"},
    "batch": {"batch": True},
    "distill": {"distill": 0.95},
    "all, pack=25": {"pack": 25, "batch": True, "distill": 0.95},
    "all, pack=100": {"pack": 100, "batch": True, "distill": 0.95},
}
CONTESTANTS = ["plain loop", "openaivec", *OPTIONS]


def classify(name, texts, labels):
    if name in OPTIONS:
        import rig_nb as rig

        return rig.extract(texts, {"label!": labels}, model=MODEL, **OPTIONS[name])["label"].tolist()
    from openai import OpenAI

    if name == "openaivec":
        from openaivec import BatchResponses
        from pydantic import create_model

        shape = create_model("Answer", label=(Literal[tuple(labels)], ...))
        asker = BatchResponses.of(OpenAI(), MODEL, INSTRUCTION, response_format=shape, batch_size=25)
        return [answer.label for answer in asker.parse(texts)]
    label = {"type": "string", "enum": labels}
    schema = {
        "type": "object",
        "properties": {"label": label},
        "required": ["label"],
        "additionalProperties": False,
    }
    form = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": True}}
    create, system = OpenAI().chat.completions.create, {"role": "system", "content": INSTRUCTION}
    replies = (
        create(model=MODEL, messages=[system, {"role": "user", "content": text}], response_format=form)
        for text in texts
    )
    return [json.loads(reply.choices[0].message.content)["label"] for reply in replies]


def run(name, python, server, frame, labels):
    """The contestant's answers, and the seconds that it took."""
    server.bill.clear()
    with tempfile.TemporaryDirectory() as home:
        settings = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "dummy", "RIG_NB_HOME": home}
        done = subprocess.run(
            [python, __file__, "--as-contestant"],
            input=json.dumps([name, frame["text"].tolist(), labels]),
            env={**os.environ, **settings},
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode:
        sys.exit(f"{name} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def main():
    from token_server import TokenServer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--rows", type=int, help="a seeded sample; by default all")
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS[1:], default=CONTESTANTS[1:])
    parser.add_argument("--openaivec-python", default=sys.executable, help="if it is installed elsewhere")
    arguments = parser.parse_args()
    frame = pd.concat(map(pd.read_csv, arguments.files), ignore_index=True)
    labels = sorted(frame["category"].unique())
    frame = frame.sample(arguments.rows or len(frame), random_state=0)
    server = TokenServer(dict(zip(frame["text"], frame["category"], strict=True)))
    print(f"{len(frame):,} rows. Tokens are for a row; weighed, output counts five times and a batch half.")
    print(f"{'':14} requests      in    out  weighed  of the loop  agreement  seconds")
    plain = None
    for name in ["plain loop", *arguments.only]:
        python = arguments.openaivec_python if name == "openaivec" else sys.executable
        answers, seconds = run(name, python, server, frame, labels)
        sent, received, weight = (server.bill[item] / len(frame) for item in ("sent", "received", "weight"))
        plain = plain or weight
        agreement = (frame["text"].map(server.label) == answers).mean()
        print(
            f"{name:14} {server.bill['requests']:8,} {sent:7.1f} {received:6.1f} {weight:8.1f} "
            f"{weight / plain:12.4f} {agreement:10.1%} {seconds:8.1f}",
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[1:] == ["--as-contestant"]:
        work, started = json.load(sys.stdin), time.perf_counter()
        print(json.dumps([classify(*work), time.perf_counter() - started], default=str))
    else:
        main()
