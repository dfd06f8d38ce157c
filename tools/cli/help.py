"""Help in which a flag shows no type. Typer's `<bool>` reads as if it took a value."""

from typing import Any

from typer.core import TyperGroup


class Root(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        _hide_flag_types(self)


def _hide_flag_types(command: Any) -> None:
    format_help = command.format_help

    def without_types(context: Any, formatter: Any) -> None:
        for parameter in command.get_params(context):  # Only now is --help among them.
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        format_help(context, formatter)

    command.format_help = without_types
    for each in getattr(command, "commands", {}).values():
        _hide_flag_types(each)
