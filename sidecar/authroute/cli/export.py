"""`authroute export`."""

from pathlib import Path

import click

from authroute.cli.journal_options import journals_argument, read
from authroute.cli.terminal import say
from authroute.lab.report.export import attempts_table, write_table
from authroute.lab.report.journals import ATTRIBUTES
from authroute.payments.fields import TEXT_FIELDS


@click.command("export")
@journals_argument
@click.option(
    "--out",
    "-o",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A name that ends in .parquet or .csv.",
)
def command(paths: tuple[Path, ...], out: Path) -> None:
    """Write journals as one table, with a row for each attempt."""
    if out.suffix.lower() not in (".parquet", ".csv"):
        raise click.BadParameter("the name must end in .parquet or .csv", param_hint="--out")
    journals = read(paths, (*TEXT_FIELDS, ATTRIBUTES), out)
    write_table(table := attempts_table(journals), out)
    say(*(f"Damaged or lost records were skipped: {what}" for what in journals.damage[:20]))
    say(f"Wrote {table.height:,} attempts to {out}")
