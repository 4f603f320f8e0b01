"""Simulated stand-ins for the files that the manual's examples read."""

import numpy as np
import polars as pl
import pytest
import xlsxwriter

ENCODERS = ["distilbert/distilbert-base-uncased", "sentence-transformers/all-MiniLM-L6-v2"]


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory, loans, reviews, encoder):
    folder, rng = tmp_path_factory.mktemp("stand_ins"), np.random.default_rng(3)
    write_loans(folder, rng, loans, reviews)
    write_credit(folder, rng)
    write_applications(folder, rng)
    write_stays(folder, rng)
    write_ratings(folder, rng)
    for name in ENCODERS:  # A folder comes before the hub's model of the same name.
        (folder / name).parent.mkdir()
        (folder / name).symlink_to(encoder)
    return folder


def write_loans(folder, rng, loans, reviews):
    n = len(loans)
    loans = loans.with_columns(
        sex=rng.choice(["female", "male"], n),
        customer=rng.integers(1000, size=n),
        application_id=np.arange(n),
    )
    reviews = reviews.rename({"liked": "sentiment"})[:400]
    loans.write_csv(folder / "loans.csv")
    (folder / "loans").mkdir()
    for index, part in enumerate(loans.iter_slices(400)):
        part.write_parquet(folder / "loans" / f"{index}.parquet")
    later = loans[:300].with_columns(pl.col("debt") + 1)
    later.write_csv(folder / "later.csv")
    (folder / "later").mkdir()
    later.write_parquet(folder / "later" / "0.parquet")
    debt = pl.col("debt") + 2
    decided = pl.when(debt > debt.quantile(0.8)).then(pl.lit("default")).otherwise(pl.lit("repaid"))
    log = loans.with_columns(debt, decision=decided, month=np.arange(n) * 3 // n + 1)
    log.write_parquet(folder / "log.parquet")
    loans.with_columns(
        decision=pl.col("outcome").shift(1, fill_value="repaid"), old_decision=pl.lit("repaid")
    ).write_csv(folder / "scored.csv")
    reviews.write_parquet(folder / "reviews.parquet")
    loans[:20].hstack(reviews[:20]).drop("outcome", "sentiment").write_csv(folder / "new.csv")
    decile = rng.integers(1, 11, n)
    pl.DataFrame(
        {
            "race": rng.choice(["a", "b"], n),
            "compas_decile_score": decile,
            "two_year_recid": (rng.random(n) < decile / 11).astype(int),
        }
    ).write_parquet(folder / "compas.parquet")


def write_credit(folder, rng, n=6000):
    """Late payments raise the risk of default. As published, the header is in the second row."""
    late = rng.integers(-1, 4, (6, n))
    columns = {
        "ID": np.arange(1, n + 1),
        "LIMIT_BAL": 10_000 * rng.integers(1, 50, n),
        "SEX": rng.integers(1, 3, n),
        "EDUCATION": rng.integers(7, size=n),
        "MARRIAGE": rng.integers(4, size=n),
        "AGE": rng.integers(21, 45, n),
        **{f"PAY_{month}": each for month, each in zip("023456", late, strict=True)},
        **{
            f"{kind}_AMT{month}": 1000 * rng.integers(5, size=n)
            for kind in ("BILL", "PAY")
            for month in range(1, 7)
        },
        "default payment next month": (rng.logistic(size=n) < late[0] + late[1] / 2 - 3) * 1,
    }
    with xlsxwriter.Workbook(folder / "default of credit card clients.xls") as book:
        sheet = book.add_worksheet()
        for position, (name, values) in enumerate(columns.items()):
            sheet.write_column(0, position, [f"X{position}", name, *values.tolist()])


def write_applications(folder, rng, n=4000):
    races, shares = ["white", "black", "hispanic", "asian", "other"], rng.dirichlet([1] * 5, n)
    table = pl.DataFrame(shares, [f"p_{race}" for race in races]).with_columns(
        race=rng.choice(races, n),
        sex=rng.choice(["female", "male"], n),
        income=rng.integers(20, 200, n),
        loan=rng.integers(50, 500, n),
        fit_score=rng.integers(100, size=n),
        decision=rng.choice(["approved", "denied"], n, p=[0.8, 0.2]),
    )
    for name in "applications", "candidates":
        table.write_csv(folder / f"{name}.csv")


def write_stays(folder, rng, n=5000):
    """Earlier stays raise the risk of readmission, which is seldom as likely as not."""
    earlier = rng.poisson(1, n)
    is_back = rng.logistic(size=n) < earlier - 3.5
    pl.DataFrame(
        {
            "encounter_id": np.arange(n),
            "patient_nbr": rng.integers(3000, size=n),
            "race": rng.choice(["Caucasian", "AfricanAmerican", "?"], n, p=[0.6, 0.3, 0.1]),
            "gender": rng.choice(["Female", "Male"], n),
            "age": rng.choice(["[60-70)", "[70-80)"], n),
            "admission_type_id": rng.integers(1, 9, n),
            "discharge_disposition_id": rng.choice([1, 3, 6, 11], n, p=[0.6, 0.2, 0.18, 0.02]),
            "admission_source_id": rng.choice([1, 7], n),
            "number_inpatient": earlier,
            "diag_1": ["250.83"] * (n - 1) + ["V57"],
            "insulin": rng.choice(["No", "Steady", "Up"], n),
            "readmitted": np.where(is_back, "<30", rng.choice(["NO", ">30"], n)),
        }
    ).write_csv(folder / "diabetic_data.csv")


def write_ratings(folder, rng, n=200):
    """Requests with the word "good" seem politer, and raters differ in how easily pleased."""
    corpus, leniency = folder / "Stanford_politeness_corpus", rng.normal(0, 6, 20)
    corpus.mkdir()
    for site in "wikipedia", "stack-exchange":
        words = rng.choice(["good", "bad", "very", "film"], (n, 6))
        raters = rng.integers(20, size=(5, n))
        scores = 10 + 2 * (words == "good").sum(axis=1) + rng.normal(leniency[raters], 2)
        pl.DataFrame(
            {
                "Community": site,
                "Id": np.arange(n),
                "Request": [" ".join(each) for each in words],
                **{f"Score{i}": each.clip(1, 25).astype(int) for i, each in enumerate(scores, 1)},
                **{f"TurkId{i}": [f"A{who}" for who in each] for i, each in enumerate(raters, 1)},
            }
        ).write_csv(corpus / f"{site}.annotated.csv")
