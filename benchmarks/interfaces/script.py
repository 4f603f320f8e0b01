"""The three commands as a user would write them, with Polars and LightGBM and without worstoff.

Run it as `python script.py COMMAND DATA MODEL`.
"""

import pickle
import sys
from pathlib import Path

import lightgbm
import polars as pl


def fit(table, model):
    """Early-stopped on a fifth of three quarters of the rows, and audited on the rest."""
    table = table.sample(fraction=1, shuffle=True, seed=0)
    held, tested = int(0.6 * len(table)), int(0.75 * len(table))
    X, y = features(table), table["y"].rank("dense").to_numpy() - 1
    fitted = lightgbm.LGBMClassifier(n_estimators=100, n_jobs=1, verbose=-1).fit(
        X[:held],
        y[:held],
        eval_X=X[held:tested],
        eval_y=y[held:tested],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
    )
    model.write_bytes(pickle.dumps(fitted))
    audit(table[tested:], model)


def predict(table, model):
    scored(table, model).select("score", prediction=pl.col("score") >= 0.5).write_csv(
        model.with_suffix(".csv")
    )


def audit(table, model):
    is_wrong = (pl.col("score") >= 0.5) != pl.col("y").rank("dense") - 1
    print(scored(table, model).group_by("group").agg(error=is_wrong.mean()).sort("error"))


def features(table):
    return table.drop("y", "group").cast({pl.String: pl.Categorical}).to_pandas()


def scored(table, model):
    fitted = pickle.loads(model.read_bytes())
    return table.with_columns(score=fitted.predict_proba(features(table))[:, 1])


if __name__ == "__main__":
    command, data, model = sys.argv[1:]
    read = pl.read_csv if data.endswith(".csv") else pl.read_parquet
    {"fit": fit, "predict": predict, "audit": audit}[command](read(data), Path(model))
