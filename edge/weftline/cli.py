"""The `weftline` command.

A command is a module with a click command called `command`, in `weftline.commands` or in a package that the
entry-point group of that name lists. A subpackage is a group of commands, merged across those packages.
Command modules import their heavy dependencies inside the function, so that `--help` stays quick.
"""

import io
import os
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import click

from weftline.errors import InputError


def _installed_packages() -> Iterator[str]:
    yield "weftline.commands"
    yield from _entry_points()


@cache
def _entry_points() -> list[str]:
    from importlib.metadata import entry_points  # slow, and the runtime's own commands do without it

    return [entry.module for entry in entry_points(group="weftline.commands")]


class Commands(click.Group):
    """A group whose commands are the modules of some packages, loaded when called."""

    def __init__(self, name: str, packages: Callable[[], Iterable[str]], help: str | None) -> None:
        super().__init__(name, help=help, context_settings={"help_option_names": ["-h", "--help"]})
        self._packages = packages

    def list_commands(self, ctx: click.Context) -> list[str]:
        folders = [folder for package in self._packages() for folder in import_module(package).__path__]
        return sorted(found.name for found in pkgutil.iter_modules(folders))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if not cmd_name.isalpha():
            return None
        names = (f"{package}.{cmd_name}" for package in self._packages())
        modules = (import_module(name) for name in names if find_spec(name))
        first = next(modules, None)
        if first is None:
            return None
        if hasattr(first, "__path__"):
            groups = [first.__name__, *(module.__name__ for module in modules)]
            return Commands(cmd_name, lambda: groups, first.__doc__)
        command: click.Command = first.command
        return command


def root() -> Commands:
    return Commands("weftline", _installed_packages, "Sort textiles by fibre from their spectra.")


def main() -> None:
    # The matrices are small: a BLAS thread pool only spins on cores that the camera needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that lacks a character still gets the result
    try:
        command = click.version_option(package_name="weftline")(root())
        sys.exit(command(prog_name="weftline", max_content_width=120, standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.UsageError as error:  # click's own form takes four lines
        path = error.ctx.command_path if error.ctx else "weftline"
        click.echo(f"Error: {' '.join(error.format_message().split())}\nSee `{path} --help`.", err=True)
        sys.exit(2)
    except click.Abort:
        click.echo("Stopped.", err=True)
        sys.exit(1)
    except InputError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
    except MemoryError:
        click.echo("Error: there is not enough memory for this. Try a smaller input.", err=True)
        sys.exit(2)
    except OSError as error:
        click.echo(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}.", err=True)
        sys.exit(2)
