"""Text for many users: will this reader find that request polite? See docs/politeness.md.

Run it as `python examples/politeness.py ratings.parquet`. It writes politeness.html, and keeps the
texts' vectors in the folder `vectors`.
"""

import sys

import polars as pl
from sklearn.model_selection import GroupShuffleSplit

import worstoff as wo

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

ratings = pl.read_parquet(sys.argv[1])
X = wo.torch.TextEmbedder(ENCODER, cache="vectors", verbose=True).fit_transform(ratings["text"])
y, rater, text = ratings["polite"], ratings["rater"], ratings["text_id"]
train, test = next(GroupShuffleSplit(test_size=0.25, random_state=0).split(X, groups=text))
known = {"sensitive_features": rater[train], "clusters": text[train]}

network = wo.torch.RobustNetClassifier(uncertainty=wo.Empirical())
calibrated = wo.GroupCalibratedClassifier(network).fit(X[train], y[train], **known)
fams = wo.torch.FAMSClassifier(without_groups="shared").fit(X[train], y[train], **known)
scores = {
    "Plain network": calibrated.estimator_.predict_proba(X[test]),
    "Plain, calibrated by rater": calibrated.predict_proba(X[test], sensitive_features=rater[test]),
    "FAMS, shared": fams.predict_proba(X[test]),
    "FAMS, by rater": fams.predict_proba(X[test], sensitive_features=rater[test]),
}

audits = {}
for name, score in scores.items():
    audits[name] = result = wo.audit(
        y[test],
        score,
        baseline_score=scores["Plain network"],
        baseline_name="a plain network",
        sensitive_features=rater[test],
        clusters=text[test],
        focus="log_loss",
    )
    figures = {"log loss": result.overall["log_loss"], "sufficiency gap": result.sufficiency}
    for metric, each in figures.items():
        print(f"{name:27} {metric:16} {each.estimate:.3f} ({each.low:.3f} to {each.high:.3f})")
audits["FAMS, by rater"].to_html("politeness.html", model=fams)
