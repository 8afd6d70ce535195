"""The report: one self-contained page of a model's scores. It holds no patient's row or image."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined

from models.arrays import Array
from models.checkpoint import Checkpoint
from models.evaluation.comparison import Compared
from models.evaluation.curves import Curves
from models.evaluation.metrics import is_at_chance

SCORES = {
    "roc_auc": ("ROC-AUC", "How often a patient of the class outranks one who is not"),
    "balanced_accuracy": ("Balanced accuracy", "Answers that are right, with each class counting the same"),
    "accuracy": ("Accuracy", "Answers that are right"),
    "sensitivity": ("Sensitivity", "Patients of the class who are found"),
    "specificity": ("Specificity", "Other patients who are cleared"),
    "precision": ("Precision", "Alarms that are true"),
    "npv": ("Negative predictive value", "All-clears that are true"),
    "f1": ("F1", "The harmonic mean of sensitivity and precision"),
    "brier": ("Brier score", "The probabilities' mean squared error; lower is better"),
    "coverage": ("Coverage", "Truths that are among the plausible classes"),
    "review_rate": ("Review rate", "Answers that are marked for a person"),
}
MOST_CURVES, MOST_COLUMNS = 8, 12

_templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
_templates.filters["figure"] = lambda value: "n/a" if value is None else f"{value:.3f}"
_templates.filters["percent"] = lambda value: (
    "n/a" if value is None else f"{value:.0%}" if value < 0.995 or value == 1 else f"{value:.1%}"
)
_templates.filters["count_of"] = "{:,}".format
_templates.filters["as_json"] = lambda value: orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()


@dataclass(frozen=True)
class Report:
    name: str
    model: Checkpoint
    kind: str
    request: dict[str, Any]
    rows: int
    """In the dataset."""
    data_hash: str
    method: str
    """What it was scored on, in a sentence."""
    positive: str | None
    metrics: dict[str, Any] | None
    warnings: list[str]
    y: Array
    probabilities: Array
    comparison: Sequence[Compared] = field(default_factory=list)

    def render(self) -> bytes:
        page, classes = self.model.describe(), self.model.predictor.classes
        counts = np.bincount(self.y, minlength=len(classes))
        shown = (
            [classes.index(self.positive)] if self.positive else np.sort((-counts).argsort(kind="stable")[:MOST_CURVES])
        )
        curves = {
            classes[label]: Curves.of(self.probabilities[:, label], self.y == label)
            for label in shown
            if 0 < counts[label] < len(self.y)
        }
        return (
            _templates.get_template("report.html")
            .render(
                **vars(self),
                page=page,
                curves=curves,
                scores=SCORES,
                at_chance=self.metrics and is_at_chance(self.metrics),
                importance=list(page["importance"].items())[:MOST_COLUMNS],
                unit="images" if page["kind"] == "images" else "rows",
            )
            .encode()
        )
