from typing import Literal

from models.arrays import Array
from models.steps.base import FixedStep


class Keep(FixedStep):
    kind: Literal["keep"] = "keep"
    columns: Array

    def transform(self, x: Array) -> Array:
        return x.take(self.columns, axis=1)
