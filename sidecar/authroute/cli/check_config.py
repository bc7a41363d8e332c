"""`authroute check-config`."""

from pathlib import Path

import click

from authroute.config.parsing import BadConfigError
from authroute.config.summary import summary
from authroute.payments.masking import printable, scrub
from authroute.service.setup import read_file, setup_of


@click.command("check-config")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def command(file: Path) -> None:
    """Check a configuration file, and say what it does."""
    try:
        setup = setup_of(read_file(file))
    except BadConfigError as error:
        lines = (f"{file}: {line}" for line in str(error).splitlines())
        raise click.ClickException("\n".join(lines)) from None
    click.echo(f"{file} is good, as version {setup.version}")
    for line in summary(setup.config):
        click.echo(f"  {printable(scrub(line))}")
