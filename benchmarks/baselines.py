"""LightGBM as a careful user would run it. Nothing here uses worstoff."""

import lightgbm
import numpy as np


def lightgbm_model(y, n_jobs=1, **options):
    kind = lightgbm.LGBMRegressor if y.dtype.kind == "f" else lightgbm.LGBMClassifier
    return kind(verbose=-1, n_jobs=n_jobs, **options)


def early_stopped(table, seed, balance=None, **options):
    """Stops on a fifth of the rows. `balance` names the parts of the table to weigh equally."""
    train, held = table.split(0.2, seed)
    weights = [None if balance is None else _equalising(part, balance) for part in (train, held)]
    return lightgbm_model(table.y, n_estimators=1000, random_state=seed, **options).fit(
        train.X,
        train.y,
        sample_weight=weights[0],
        eval_X=held.X,
        eval_y=held.y,
        eval_sample_weight=None if balance is None else weights[1:],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
    )


def _equalising(table, balance):
    parts = getattr(table, balance)
    counts = np.bincount(parts)
    # Without a floor, a cell of two rows would weigh as much as one of thousands.
    weights = 1 / np.maximum(counts, 30)[parts]
    return weights / weights.mean()
