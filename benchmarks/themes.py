"""How purely ten themes sort CLINC150's requests by domain, beside k-means on MiniLM.

python benchmarks/themes.py requests.csv --model local/smollm3-3b

The file has the columns `text` and `domain`. The rows that are scored play no part in finding the themes.
"""

import argparse

import numpy as np
import pandas as pd

import rig_nb as rig

THEMES = 10


def purity(groups, domains):
    """The share of rows that are of their group's commonest domain."""
    return pd.crosstab(np.asarray(groups), np.asarray(domains)).max(axis=1).sum() / len(domains)


def k_means(vectors, random):
    """The tightest of five runs, each begun as in k-means++. The vectors have length 1."""
    runs = []
    for _ in range(5):
        centres = vectors[[random.integers(len(vectors))]]
        while len(centres) < THEMES:
            far = (2 - 2 * vectors @ centres.T).min(axis=1).clip(0).astype(float)
            centres = np.vstack([centres, vectors[random.choice(len(vectors), p=far / far.sum())]])
        for _ in range(40):
            distances = (centres**2).sum(axis=1) - 2 * vectors @ centres.T
            groups = distances.argmin(axis=1)
            for group in np.unique(groups):
                centres[group] = vectors[groups == group].mean(axis=0)
        runs.append((distances.min(axis=1).sum(), groups))
    return min(runs, key=lambda run: run[0])[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--model", default="local")
    parser.add_argument("--rows", type=int, default=150, help="how many to score")
    parser.add_argument("--sample", type=int, default=200, help="how many to read for themes")
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()

    requests = pd.read_csv(asked.file)
    held = requests.sample(max(150, asked.rows), random_state=0)
    scored = held.head(asked.rows)
    themes = rig.themes(
        requests.drop(held.index)["text"],
        "what the request is about",
        n=THEMES,
        sample=asked.sample,
        rounds=asked.rounds,
        model=asked.model,
    )
    topics = rig.extract(scored, {"topic": themes}, "{text}", model=asked.model)["topic"]
    print(themes.view().text)
    print(f"Themes: {purity(topics.astype(object).fillna('(other)'), scored['domain']):.2f}")

    vectors = np.asarray(rig.embed(requests["text"].tolist(), model="local"))
    clusters = [k_means(vectors, np.random.default_rng(seed))[scored.index] for seed in range(5)]
    print("k-means on all rows, five seeds:", *(f"{purity(c, scored['domain']):.2f}" for c in clusters))


if __name__ == "__main__":
    main()
