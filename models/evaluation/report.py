"""The report: one self-contained page of a model's scores, holding no patient's data."""

from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from models.evaluation.comparison import Compared

SCORES = {
    "roc_auc": "ROC-AUC",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "npv": "Negative predictive value",
    "f1": "F1",
    "brier": "Brier score",
    "coverage": "Truth among the plausible classes",
    "review_rate": "Sent for review",
}

_templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
_templates.filters["figure"] = lambda value: "n/a" if value is None else f"{value:.3f}"


def render_report(
    model: str,
    method: str,
    positive: str | None,
    metrics: dict[str, Any] | None,
    warnings: list[str],
    comparison: Sequence[Compared] = (),
    of_images: bool = False,
) -> bytes:
    """`method` says in a sentence what the model was scored on."""
    page = _templates.get_template("report.html").render(
        model=model,
        method=method,
        positive=positive,
        metrics=metrics,
        warnings=warnings,
        scores=SCORES,
        comparison=comparison,
        of_images=of_images,
    )
    return page.encode()
