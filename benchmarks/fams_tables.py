"""The five tables on which FAMS is measured."""

from dataclasses import replace

import numpy as np
import pandas as pd
from tables import TEST_SHARE, load

TASKS = {
    "rt_critics": "critic",
    "politeness_raters": "rater",
    "amazon_instruments": "user",
    "adult": "sex",
    "acs_income": "industry",
}
ROWS_PER_SEX = 500


def table_of(folder, name, cache):
    """Text becomes DistilBERT's vectors: those in the folder, or else of its first 128 tokens."""
    table = load(folder, name, TASKS[name])
    if "text" not in table.X:
        return table
    if (folder / "embeddings" / f"{name}.npz").exists():
        stored = np.load(folder / "embeddings" / f"{name}.npz")
        vectors = stored["vectors"].astype(np.float32)[stored["row_to_vector"]]
    else:
        from worstoff.torch import TextEmbedder

        vectors = TextEmbedder(max_length=128, cache=cache).fit_transform(table.X["text"])
    return replace(table, X=pd.DataFrame(vectors))


def split(table, name, seed):
    train, test = table.split(TEST_SHARE, seed)
    if name != "adult":
        return train, test
    rows = [np.flatnonzero(train.groups == sex)[:ROWS_PER_SEX] for sex in (0, 1)]
    return train.take(np.concatenate(rows)), test
