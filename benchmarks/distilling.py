"""The share of rows that `distill` asks the model about, with a stand-in model that gives the true labels.

Give one or more CSV files and their label column, such as BANKING77's two splits and `category`.
Each trial has another template, which gives it other random draws.
"""

import argparse
import json
import time
from pathlib import Path

import pandas as pd

import rig_nb as rig


def main(files, label, trials):
    rig.configure(home=None)
    rows = pd.concat(map(pd.read_csv, files), ignore_index=True)
    schema = {"label!": sorted(rows[label].unique())}
    truth = dict(zip(rows["text"].str.strip(), rows[label], strict=True))
    model = rig.FakeModel(
        lambda request: json.dumps({"label": truth[request.messages[-1].text.partition(": ")[2].strip()]})
    )
    for trial in range(trials):
        start = time.process_time()
        result = rig.extract(rows[["text"]], schema, f"Trial {trial}: {{text}}", model=model, distill=0.95)
        asked, agreed = (result["rig_source"] == "model").mean(), (result["label"] == rows[label]).mean()
        print(
            f"asked {asked:.1%}, agreement {agreed:.1%}, {time.process_time() - start:.0f} s of CPU",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--label", default="category")
    parser.add_argument("--trials", type=int, default=5)
    main(**vars(parser.parse_args()))
