"""What a report says about the fitted model itself. Each kind of model supplies its own part."""

import hashlib
import pickle
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from worstoff.errors import WorstoffError, printable
from worstoff.game.certificate import Certificate
from worstoff.report.record import Checksum

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from worstoff.report.wording import Finding

Plots = Mapping[str, Callable[[], "Figure"]]
"""By caption. They are drawn only for a page."""


@dataclass(frozen=True)
class Summary:
    """A fitted model, described. It refers to neither the model nor any row.

    `facts` are for programs. `group_use` says how the group changes a prediction, if the model
    takes it, and `cutoff_note` how the decisions relate to the probabilities.
    """

    text: str
    features: list[Any]
    findings: "tuple[Finding, ...]" = ()
    plots: Plots = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    group_use: str = ""
    cutoff_note: str = ""
    fingerprint: Checksum | None = None

    def plus(
        self,
        text: str = "",
        findings: "Iterable[Finding]" = (),
        plots: Plots | None = None,
        **facts: Any,
    ) -> "Summary":
        """With more sentences, findings (each a heading and its text), plots and facts."""
        return replace(
            self,
            text=f"{self.text} {text}".strip(),
            findings=(*self.findings, *((lead, printable(body)) for lead, body in findings)),
            plots={**self.plots, **(plots or {})},
            facts=self.facts | facts,
        )

    @property
    def paragraph(self) -> str:
        return printable(f"{self.text} {self.cutoff_note}".strip())


class Summarized:
    """A model with a summary of its own."""

    @property
    def _title(self) -> str:
        return f"A {type(self).__name__}"

    def summary(self) -> Summary:
        return _bare_summary(self, self._title)

    def _state_digest(self) -> str:
        """A hash of what was learned, or nothing if this kind has no way to store that."""
        return ""


def summary_of(model: Any) -> Summary:
    """Of another library's model, only the type and the features are known."""
    is_ours = isinstance(model, Summarized)
    summary = model.summary() if is_ours else _bare_summary(model, f"A {type(model).__name__}")
    return replace(summary, fingerprint=_fingerprint(model))


def _fingerprint(model: Any) -> Checksum | None:
    with suppress(WorstoffError):
        if isinstance(model, Summarized) and (digest := model._state_digest()):
            return Checksum("Model", digest, "SHA-256 of its settings and of what it learned")
    hashed = hashlib.sha256()
    try:
        pickle.dump(model, SimpleNamespace(write=hashed.update), protocol=5)
    except Exception:  # Another library's object may refuse in any way, and is audited even so.
        return None
    method = "SHA-256 of its pickle, which may change once it is saved and loaded"
    return Checksum("Model", hashed.hexdigest(), method)


def _bare_summary(model: Any, title: str) -> Summary:
    return Summary(f"{title}.", list(getattr(model, "feature_names_in_", [])))


def certificate_facts(certificate: Certificate) -> dict[str, Any]:
    return asdict(certificate) | {"gap": certificate.gap}


def certificate_finding(certificate: Certificate, rivals: str) -> "Finding":
    text = f"The objective on the training rows is {certificate.upper:.6g}."
    if certificate.exact:
        text += f" No {rivals} can be better by more than {certificate.gap:.2g}."
    elif certificate.lower > -float("inf"):
        text += f" The gap to the best {rivals} is about {certificate.gap:.2g}."
    lead = "Certificate" if certificate.exact else "No proof of convergence"
    return lead, f"{text} {certificate.note}".strip()


def later_plot(name: str, *data: Any) -> Callable[[], "Figure"]:
    """One of `model_plots`. Matplotlib is slow to load, so it waits until the plot is wanted."""
    return partial(_draw, name, *data)


def _draw(name: str, *data: Any) -> "Figure":
    from worstoff.report import model_plots

    return getattr(model_plots, name)(*data)
