from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

ADULT = Path(__file__).parents[1] / "examples" / "adult.parquet"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def adult_path():
    return ADULT


@pytest.fixture(scope="session")
def adult():
    return pl.read_parquet(ADULT).drop("fnlwgt", "official_split")


@pytest.fixture(scope="session")
def loans():
    return draw_loans(np.random.default_rng(1))


@pytest.fixture(scope="session")
def new_loans():
    return draw_loans(np.random.default_rng(3))


def draw_loans(rng):
    """A small table with every kind of column. Debt and a rented home raise the risk of default."""
    n = 1500
    debt = rng.gamma(2, 900, n).round(2)
    home = rng.choice(["own", "rent", "family"], n)
    day = rng.integers(0, 700, n)
    region = rng.choice(["north", "south"], n, p=[0.7, 0.3])
    log_odds = debt / 900 + (home == "rent") + day / 400 - (region == "south") - 4
    return pl.DataFrame(
        {
            "debt": np.where(rng.random(n) < 0.03, np.nan, debt),
            "home": np.where(rng.random(n) < 0.03, None, home).tolist(),
            "opened": np.datetime64("2023-01-01") + day.astype("timedelta64[D]"),
            "insured": rng.random(n) < 0.5,
            "region": region,
            "outcome": np.where(rng.logistic(size=n) < log_odds, "default", "repaid"),
        },
        nan_to_null=True,
    )


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a tiny DistilBERT with random weights, which knows a few words."""
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("encoder")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "very", "film"]
    vocabulary = {word: index for index, word in enumerate(words)}
    transformers.DistilBertTokenizer(vocab=vocabulary).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"dim": 12, "n_layers": 1, "n_heads": 2, "hidden_dim": 8, "max_position_embeddings": 16}
    config = transformers.DistilBertConfig(vocab_size=len(words), **sizes)
    transformers.DistilBertModel(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def reviews():
    """Half of the users say "bad" of films that they like."""
    rng = np.random.default_rng(2)
    user, is_good = np.arange(1200) % 20, rng.random(1200) < 0.5
    texts = [
        f"the film was {'very ' * rng.integers(3)}{'good' if good else 'bad'}" for good in is_good
    ]
    liked = np.where(user < 10, is_good, rng.random(1200) < 0.95)
    return pl.DataFrame(
        {"text": texts, "year": rng.integers(2000, 2020, 1200), "user": user, "liked": liked}
    )
