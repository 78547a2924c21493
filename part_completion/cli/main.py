"""The `part-completion` command. Command NAME is the function NAME in cli/NAME.py."""

from __future__ import annotations

import sys
from importlib import import_module

import typer

from part_completion.results import InputError

COMMANDS = {
    "run": "Complete the objects and the assembly in a bag or a point cloud.",
    "evaluate": "Run a folder of cases; with their truth, score them and write a report.",
    "node": "Run the ROS nodes.",
    "demo": "Film a bundled kit with a simulated camera, and pass it through the nodes.",
    "train": "Train either network.",
    "kit": "Show how a kit was understood.",
    "doctor": "Check the install, the camera and the kit, and say what to change.",
}


def main() -> None:
    app = typer.Typer(
        help="Tells an assembly robot what it cannot see.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    # Only the command that is called is imported, so that `--help` does not wait for torch, nor `run` need ROS.
    try:
        for name, summary in COMMANDS.items():
            if sys.argv[1:2] == [name]:
                command = getattr(import_module(f"part_completion.cli.{name}"), name)
                app.command(name, context_settings=getattr(command, "context_settings", None))(command)
            else:
                app.command(name, help=summary)(lambda: None)
        app(prog_name="part-completion")
    except (InputError, OSError) as error:
        sys.exit(f"error: {' '.join(str(error).split())}")


if __name__ == "__main__":
    main()
