"""`authroute report`."""

from datetime import date
from pathlib import Path

import click

from authroute.cli import terminal
from authroute.cli.journal_options import journals_argument, no_payments, open_sources, read
from authroute.ctl.journal_options import day_options
from authroute.lab.report import pages
from authroute.lab.report.analysis import TEXTS, report
from authroute.storage.archive.layout import Days


@click.command("report")
@journals_argument
@day_options
@terminal.html_option("report.html, or none with --json")
@terminal.json_option
def command(
    places: tuple[str, ...], days: tuple[date, date], html: Path | None, as_json: bool
) -> None:
    """Measure what routing earned: live traffic against the holdout.

    Each JOURNAL is an archive's URL, a state directory, a .journal file or a folder of them,
    from any number of pods. The days are those on which the payments were made.
    """
    html = html or (None if as_json else terminal.free_name("report"))
    journals = read(open_sources(places, html), Days(*days), TEXTS)
    if journals.is_empty:
        raise no_payments(Days(*days))
    figures = report(journals)
    if html:
        pages.report_page(figures).write(html)
    if as_json:
        terminal.print_json(figures)
        return
    terminal.show_table(*pages.group_table(figures))
    terminal.show_table(*pages.difference_table(figures))
    terminal.say(*pages.remarks(figures))
    terminal.say(
        f"Verdict: {figures['verdict'].replace('-', ' ')}: {figures['reason']}.", style="bold"
    )
    terminal.say(f"The full report is in {html}")
