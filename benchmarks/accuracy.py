"""Score the local models on 100-row samples of two public data sets, from an empty store.

Give the folder that holds them. Both are by PolyAI (github.com/PolyAI-LDN/task-specific-datasets, CC BY 4.0):
bookings.csv is the test split of Restaurants-8k with its spans as `true_` columns, and banking77.csv that of BANKING77.
"""

import argparse
from pathlib import Path

import pandas as pd

import rig_nb as rig

MODELS = ["local/smollm3-3b", "local/smollm2-1.7b", "local/smollm2-360m"]
FIELDS = ["date", "time", "people", "first_name", "last_name"]


def report(title, evaluation):
    summary, fields = evaluation.summary(), evaluation.fields().groupby("model")
    print(f"\n{title}")
    for name in ("missed", "invented", "wrong"):
        summary[name] = fields[name].sum()
    print(summary.drop(columns=["error", "spent_usd", "cost_per_1000_usd"]).round(3).to_string(), flush=True)


def main(folder, rows, **options):
    rig.configure(home=None)
    bookings = pd.read_csv(folder / "bookings.csv", dtype=str)
    sample = bookings.sample(rows, random_state=0)
    others = bookings[~bookings["message"].isin(sample["message"])].sample(frac=1, random_state=0)
    # One example with each kind of value, and one with none.
    labelled = others[[f"true_{name}" for name in FIELDS]].notna()
    kinds = [
        labelled["true_date"] & labelled["true_time"],
        labelled["true_people"],
        labelled["true_last_name"],
    ]
    examples = pd.concat([others[kind].head(1) for kind in (*kinds, ~labelled.any(axis=1))])
    for title, shots in (("bookings, four examples", examples), ("bookings, no examples", None)):
        template = "Asked for: {asked_for}\nMessage: {message}"
        truth = {name: f"true_{name}" for name in FIELDS}
        report(
            title, rig.evaluate(sample, ", ".join(FIELDS), template, truth=truth, examples=shots, **options)
        )

    banking = pd.read_csv(folder / "banking77.csv")
    schema = {"category!": sorted(banking["category"].unique())}
    report(
        "banking77, no examples",
        rig.evaluate(banking, schema, "{text}", truth="category", sample=rows, **options),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--pack", type=int, help="rows in each request")
    main(**vars(parser.parse_args()))
