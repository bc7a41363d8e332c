"""`authroute report`."""

from pathlib import Path

import click

from authroute.cli import terminal
from authroute.cli.journal_options import journals_argument, read
from authroute.lab.report import pages
from authroute.lab.report.analysis import TEXTS, report


@click.command("report")
@journals_argument
@terminal.html_option("report.html, or none with --json")
@terminal.json_option
def command(paths: tuple[Path, ...], html: Path | None, as_json: bool) -> None:
    """Measure what routing earned: live traffic against the holdout.

    Each JOURNAL is a state directory, a .journal file or a folder of them, from any number of pods.
    """
    html = html or (None if as_json else terminal.free_name("report"))
    figures = report(read(paths, TEXTS, html))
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
