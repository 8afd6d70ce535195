"""The `microtome` command. It imports the service, or a client of it, only to run that, so that `--help` is quick."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from app.commands import Commands

cli = typer.Typer(
    cls=Commands,
    help="Train, validate by patient, and serve models for clinical tables and pathology images.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Host = Annotated[str | None, typer.Option(help="Address to listen on [MICROTOME_HOST; 127.0.0.1].")]
Port = Annotated[int | None, typer.Option(help="Port to listen on [MICROTOME_PORT; 8000].")]
DataDir = Annotated[Path | None, typer.Option(help="Where everything is kept [MICROTOME_DATA_DIR; ~/.microtome].")]


@cli.command()
def serve(host: Host = None, port: Port = None, data_dir: DataDir = None) -> None:
    """Start the gateway and its cluster."""
    _serve(None, host=host, port=port, data_dir=data_dir)


@cli.command()
def demo(host: Host = None, port: Port = None, data_dir: DataDir = None) -> None:
    """Serve, train on a sample table, and print a prediction."""
    from app.demo import show_demo

    _serve(show_demo, host=host, port=port, data_dir=data_dir)


def _serve(beside: Callable[[str, str], None] | None, **flags: Any) -> None:
    from pydantic import ValidationError

    from app import server
    from app.settings import Settings

    try:
        settings = Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        causes = (f"MICROTOME_{str(each['loc'][0]).upper()}: {each['msg']}." for each in error.errors())
        raise SystemExit("\n".join(causes)) from None
    try:
        server.serve(settings, beside)
    except server.CannotStart as error:
        raise SystemExit(str(error)) from None
