"""The options, and the account of what was read, for every command that takes a log."""

import functools
from pathlib import Path
from typing import Any

import click

from authroute.cli.terminal import Function, progress
from authroute.lab.logs.reader import Hints, Log, read_log
from authroute.lab.logs.roles import ROLES, LogError, role_of_attribute
from authroute.payments.attributes import PREFIX
from authroute.payments.fields import FIELDS
from authroute.payments.masking import is_name

LOG_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_LISTED = ", ".join([*ROLES, f"{PREFIX}NAME"])
_ALIASES = {"status": "approved", "date": "time", "day": "time"}
_ALIASES |= {field.alias: field.name for field in FIELDS if field.alias}


def _columns(context: click.Context, _: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    columns = {}
    for each in given:
        role, equals, header = each.partition("=")
        role = role.strip().lower()
        if equals and role.startswith(PREFIX) and is_name(name := role.removeprefix(PREFIX)):
            columns[role_of_attribute(name)] = header
            continue
        role = role.replace("-", "_")
        if not equals or (role := _ALIASES.get(role, role)) not in ROLES:
            raise click.BadParameter(f"write ROLE=HEADER, where ROLE is one of: {_LISTED}")
        columns[role] = header
    return columns


def log_options(function: Function) -> Function:
    """Gathers them into one `hints` argument."""

    @click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="ROLE=HEADER",
        callback=_columns,
        help=f"Say which column has a role, or with no header that none has. Roles: {_LISTED}.",
    )
    @click.option("--approved-values", metavar="A,B", help="The values that mean approved.")
    @click.option(
        "--date-order", type=click.Choice(["dmy", "mdy"]), help="For dates like 01/02/2027."
    )
    @click.option("--sheet", help="Which sheet of a workbook.")
    @functools.wraps(function)
    def run(
        *arguments: Any, columns: dict[str, str], approved_values: str | None, **rest: Any
    ) -> None:
        approved = approved_values.split(",") if approved_values else ()
        hints = Hints(columns, approved, rest.pop("date_order"), rest.pop("sheet"))
        try:
            function(*arguments, hints=hints, **rest)
        except LogError as error:
            raise click.ClickException(str(error)) from None

    return run


def read(path: Path, hints: Hints, keep_ids: bool = False) -> Log:
    with progress("Reading") as on_progress:
        return read_log(path, hints, on_progress, keep_ids)


def account(log: Log) -> list[str]:
    skipped = "".join(f", {count:,} skipped for {reason}" for reason, count in log.skipped.items())
    return [
        "Columns: " + ", ".join(f"{role} = {header}" for role, header in log.mapping.items()),
        *(f"Left out: {header}, as few rows share a value" for header in log.left_out),
        *([f"Approved means: {', '.join(log.approved_values)}"] if log.approved_values else []),
        f"Rows: {log.rows_read:,} read, {log.rows_used:,} used{skipped}",
    ]
