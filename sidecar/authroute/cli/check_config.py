"""`authroute check-config`."""

from pathlib import Path

import click

from authroute.config.parsing import BadConfigError, parse_config
from authroute.service.admin.reload import read_config, version_of


@click.command("check-config")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def command(file: Path) -> None:
    """Check a configuration file, and say what it does."""
    try:
        config = parse_config(content := read_config(file))
    except BadConfigError as error:
        lines = (f"{file}: {line}" for line in str(error).splitlines())
        raise click.ClickException("\n".join(lines)) from None
    click.echo(f"{file} is good, as version {version_of(content)}")
    choices = {rule.name: rule.over(config) for rule in config.rules} | {"default": config}
    for name, choice in (choices | config.points).items():
        live = min(choice.live_percent, 100 - choice.holdout_percent)
        split = f" for {live:g}%, holdout {choice.holdout_percent:g}%" * (choice.mode == "live")
        click.echo(f"  {name}: {choice.strategy}, {choice.mode}{split}")
