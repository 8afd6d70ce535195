"""Errors as RFC 9457 problem details."""

import logging
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from sqlalchemy.exc import DataError, OperationalError

from models.errors import InputError
from workers.tasks import explained

MEDIA_TYPE = "application/problem+json"
_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    413: {"connection": "close"},  # or the server would go on reading an endless body
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}

Model = TypeVar("Model", bound=BaseModel)

logger = logging.getLogger("microtome")


class ProblemDetails(BaseModel):
    type: str
    title: str
    status: int
    detail: str


class Problem(Exception):
    def __init__(self, status: int, detail: str, **extensions: object) -> None:
        super().__init__(detail)
        self.status, self.headers = status, _HEADERS.get(status, {})
        self.body = problem_body(status, detail) | extensions


def problem_body(status: int, detail: str) -> dict[str, Any]:
    return {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}


def as_problem(error: Exception, request_id: str) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, InputError):
        return Problem(422, str(error))
    if isinstance(error, DataError):
        return Problem(422, "A name or an id holds a character, such as NUL, that the catalog cannot store.")
    logger.error("request failed", exc_info=error, extra={"fields": {"request_id": request_id}})
    if isinstance(error, OperationalError):
        if (
            getattr(error.orig, "sqlite_errorname", None) == "SQLITE_FULL"
            or getattr(error.orig, "sqlstate", None) == "53100"
        ):
            return Problem(507, "The catalog's disk is full. Free some space and try again.")
        return Problem(503, "The catalog database is not answering. Loaded models still predict.")
    if failure := explained(error):
        return Problem(failure.status, failure.detail)
    return Problem(500, f"Something went wrong. The server's log has the details, under request {request_id}.")


def invalid(errors: Iterable[Mapping[str, Any]], status: int = 422) -> Problem:
    """From pydantic's errors, which would otherwise repeat the input."""
    causes = []
    for error in errors:
        place = ".".join(str(part)[:80] for part in error["loc"] if part not in ("body", "query", "path", "header"))
        what = {"extra_forbidden": "is not a known field", "missing": "is required"}.get(error["type"])
        message = error["msg"].removeprefix("Value error, ")[:300]
        causes.append(f"`{place or 'body'}` {what}" if what else f"`{place or 'body'}`: {message}")
    return Problem(status, "; ".join(causes[:10]) + ".")


def validated(model: type[Model], values: Mapping[str, Any], status: int = 422) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise invalid(error.errors(), status) from None
