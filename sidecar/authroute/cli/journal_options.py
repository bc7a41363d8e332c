"""The arguments of the commands that read journals as tables."""

from collections.abc import Sequence
from pathlib import Path

import click

from authroute.cli.terminal import check_output, progress
from authroute.ctl.journal_options import check_places, explained_reading
from authroute.lab.report.journals import Journals, read_journals
from authroute.storage.archive.layout import Days
from authroute.storage.sources import Sources

journals_argument = click.argument(
    "places", metavar="JOURNAL...", nargs=-1, required=True, callback=check_places
)


def open_sources(places: Sequence[str], output: Path | None) -> Sources:
    with explained_reading():
        sources = Sources(places)
    check_output(output, *sources.files)
    return sources


def read(sources: Sources, days: Days, texts: Sequence[str]) -> Journals:
    with explained_reading(), progress("Reading") as on_progress:
        return read_journals(sources, days, texts, on_progress)


def no_payments(days: Days) -> click.ClickException:
    if days != Days():
        return click.ClickException("found no payments there that were made on those days")
    return click.ClickException(
        "found no payments there. Give an archive, a sidecar's state directory, or .journal files"
    )
