"""The argument of the commands that read journals."""

from collections.abc import Sequence
from pathlib import Path

import click

from authroute.cli.terminal import check_output, progress
from authroute.lab.report.journals import Journals, read_journals
from authroute.storage.folder import Folder
from authroute.storage.frames import NewerFormatError
from authroute.storage.journal.files import find_files, listed_in, losses

journals_argument = click.argument(
    "paths",
    metavar="JOURNAL...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, path_type=Path),
)


def read(paths: Sequence[Path], texts: Sequence[str], output: Path | None) -> Journals:
    files = find_files(paths)
    check_output(output, *files)
    try:
        with progress("Reading") as on_progress:
            journals = read_journals(files, texts, on_progress)
    except (NewerFormatError, OSError) as error:
        raise click.ClickException(f"a journal cannot be read: {error}") from None
    for folder in map(Folder, filter(Path.is_dir, paths)):
        journals.damage += losses(folder, listed_in(folder))
    if journals.decisions.is_empty() and journals.outcomes.is_empty():
        raise click.ClickException(
            "found no payments there. Give a sidecar's state directory, or its .journal files"
        )
    return journals
