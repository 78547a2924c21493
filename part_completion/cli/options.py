"""One command-line flag for each setting."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import ValidationError

from part_completion.results import InputError
from part_completion.settings import Settings


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Turns a command's `settings` parameter into flags."""

    @wraps(command)
    def flagged(**arguments: Any) -> None:
        given = {name: value for name in Settings.model_fields if (value := arguments.pop(name)) is not None}
        try:
            settings = Settings(**given)
        except ValidationError as error:
            first = error.errors()[0]
            flag = "-".join(map(str, first["loc"])).replace("_", "-")
            raise InputError(f"--{flag} {first['input']}: {first['msg'].removeprefix('Value error, ')}") from None
        command(settings=settings, **arguments)

    own = [each for each in signature(command, eval_str=True).parameters.values() if each.name != "settings"]
    parameters = own + [_flag(name) for name in Settings.model_fields]
    flagged.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    flagged.__annotations__ = {each.name: each.annotation for each in parameters}
    return flagged


def warn(text: str, subject: str = "") -> None:
    print(f"warning: {subject and subject + ': '}{text}", file=sys.stderr)


def _flag(name: str) -> Parameter:
    field = Settings.model_fields[name]
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    kind: Any = str if choices else field.annotation
    option = typer.Option(
        help=(field.description or "").replace("[", r"\["),
        metavar="|".join(choices) or None,
        show_default=str(field.default) or False,
        rich_help_panel="Settings",
    )
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option])
