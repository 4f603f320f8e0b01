"""Lending: even out the errors between sexes and ages, within a budget. See docs/lending.md.

Run it as `python examples/lending.py credit.parquet`. It writes lending.html and lending.model.
"""

import sys

import polars as pl
from sklearn.model_selection import train_test_split

import worstoff as wo

BUDGET = 0.03  # The most that the share of wrong decisions may rise.
GROUPS = ["sex", "age_band"]

accounts = pl.read_parquet(sys.argv[1]).with_columns(
    age_band=pl.when(pl.col("age") < 30).then(pl.lit("under 30")).otherwise(pl.lit("30 or over"))
)
features = accounts.drop("default", "age", "marriage", *GROUPS).columns
train, test = train_test_split(accounts, test_size=0.25, random_state=0)
X, y = train[features], train["default"]

strongest = wo.RobustBoostingClassifier(
    wo.Groups(by_label=True),
    monotone_constraints={f"pay_{month}": 1 for month in range(1, 7)},
)
curve = wo.tradeoff(strongest, X, y, sensitive_features=train[GROUPS])
model = curve.choose(max_cost=BUDGET).fit(X, y, sensitive_features=train[GROUPS])
plain = model.baseline_  # Plain training, at its best threshold for the same aim.


def audit_beside(baseline_decisions, name):
    return wo.audit(
        test["default"],
        model.predict_proba(test),
        y_pred=model.predict(test),
        baseline_score=plain.predict_proba(test),
        baseline_pred=baseline_decisions,
        baseline_name=name,
        sensitive_features=test[GROUPS],
        focus="cell_error",
        favorable_label=0,  # Not being flagged.
    )


usual = audit_beside(plain.predict_proba(test).argmax(axis=1), "plain training, cut at even odds")
result = audit_beside(plain.predict(test), "plain training, at its best threshold")
print(f"Against plain training cut at even odds, the worst cell: {usual.verdict}")
print(curve, result, sep="\n")
result.to_html("lending.html", model=model, figures={"The choice": curve.plot(BUDGET)})
wo.save(model, "lending.model")

riskiest = test[int(model.decision_function(test).argmax())]
pushes = dict(zip(features, model.contributions(riskiest)[0, :-1], strict=True))
reasons = sorted(pushes, key=pushes.get, reverse=True)[:3]
print("The riskiest account's main reasons:", *reasons)
