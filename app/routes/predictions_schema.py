"""The OpenAPI entry of the prediction route, which FastAPI does not serve."""

from typing import Any

from pydantic import BaseModel, Field

from app.errors import ProblemDetails
from app.routes.common import FILES_SCHEMA


class Prediction(BaseModel):
    label: str
    probabilities: dict[str, float]
    plausible: list[str] | None = Field(description="The label, and each class that cannot be ruled out.")
    review: bool = Field(description="A person should look: a second class is plausible, or the input is odd.")
    warnings: list[str]


class Refusal(BaseModel):
    error: ProblemDetails


class Predictions(BaseModel):
    model: str
    version: int
    calibrated: bool
    positive: str | None
    threshold: float | None = Field(description="With two classes: the positive one's probability that calls it.")
    predictions: list[Prediction | Refusal]


_RECORDS = {
    "type": "object",
    "required": ["records"],
    "additionalProperties": False,
    "properties": {"records": {"type": "array", "minItems": 1, "items": {"type": "object"}}},
}
_IMAGE = {"schema": {"type": "string", "format": "binary"}}

OPERATION: dict[str, Any] = {
    "tags": ["Predictions"],
    "summary": "Predict",
    "operationId": "predict",
    "description": "Records for a table model, or images for an image model. A bad item gets an `error` in its "
    "place. `GET /v1/models/{ref}` lists a model's columns.",
    "security": [{"API key": ["predict"]}],
    "parameters": [
        {
            "name": "ref",
            "in": "path",
            "required": True,
            "description": "`name`, `name@3` or `name@alias`.",
            "schema": {"type": "string"},
        }
    ],
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {"schema": _RECORDS, "example": {"records": [{"Glucose": 148, "BMI": 33.6}]}},
            "multipart/form-data": {
                "schema": {"type": "object", "required": ["file"], "properties": {"file": FILES_SCHEMA}}
            },
            "text/csv": {"schema": {"type": "string"}, "example": "Glucose,BMI\n148,33.6\n"},
            "image/png": _IMAGE,
            "image/jpeg": _IMAGE,
        },
    },
    "responses": {
        "200": {
            "description": "One answer per item, in order.",
            "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Predictions"}}},
        }
    },
}
