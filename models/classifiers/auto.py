from collections.abc import Sequence
from typing import Literal

from models.classifiers.base import Choice, Method
from models.classifiers.logistic import Logistic
from models.classifiers.svm import Svm


class Auto(Choice):
    """Whichever table method does best on the inner split. The reported score includes that choice."""

    method: Literal["auto"] = "auto"

    def candidates(self, columns: int) -> Sequence[Method]:
        return [*Logistic().candidates(columns), *Svm().candidates(columns)]
