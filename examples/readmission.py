"""Hospital readmission: a rare outcome, and patients who come back. See docs/readmission.md.

Run it as `python examples/readmission.py stays.parquet`. It writes readmission.html and
readmission.model.
"""

import sys

import polars as pl
from sklearn.model_selection import GroupShuffleSplit

import worstoff as wo

stays = pl.read_parquet(sys.argv[1])
features = stays.drop("readmitted_30d", "patient", "race").columns
splitter = GroupShuffleSplit(test_size=0.25, random_state=0)
train, test = (stays[rows] for rows in next(splitter.split(stays, groups=stays["patient"])))
X, y = train[features], train["readmitted_30d"]

model = wo.RobustBoostingClassifier(wo.Groups(by_label=True))
model.fit(X, y, sensitive_features=train["race"], clusters=train["patient"])
plain = model.baseline_

# At even odds a plain model flags almost nobody, so the fair rival is at its best threshold.
rivals = {
    "even odds": plain.classes_[plain.predict_proba(test).argmax(axis=1)],
    "its best threshold": plain.predict(test),
}
audits = {}
for name, decisions in rivals.items():
    audits[name] = result = wo.audit(
        test["readmitted_30d"],
        model.predict_proba(test),
        y_pred=model.predict(test),
        baseline_score=plain.predict_proba(test),
        baseline_pred=decisions,
        baseline_name=f"plain training, cut at {name}",
        sensitive_features=test["race"],
        clusters=test["patient"],
        X=test[features],
        focus="cell_error",
    )
    print(f"Against plain training cut at {name}, the worst cell: {result.verdict}")

print(result)
result.to_html("readmission.html", model=model)
wo.save(model, "readmission.model")
