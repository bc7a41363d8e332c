"""`authroute state`."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import click

from authroute.storage import backup
from authroute.storage.archive.errors import ArchiveError
from authroute.storage.folder import Folder, InUseError
from authroute.storage.frames import DamagedError, NewerFormatError
from authroute.storage.journal.files import segments_in

_EXISTING = click.Path(exists=True, file_okay=False, path_type=Path)
_NEW = click.Path(file_okay=False, path_type=Path)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (ArchiveError, DamagedError, NewerFormatError, InUseError, OSError) as error:
        raise click.ClickException(str(error)) from None


def _copy(source: Path, target: Path) -> None:
    with _explained():
        (folder := Folder(target)).lock()
        click.echo(f"Copied {backup.copy(Folder(source), folder)} to {target}, and verified them")


@click.group("state")
def command() -> None:
    """Back up, restore, verify or archive a state directory."""


@command.command("backup")
@click.argument("state_dir", type=_EXISTING)
@click.argument("to", type=_NEW)
def back_up(state_dir: Path, to: Path) -> None:
    """Copy STATE_DIR to a new folder. Its sidecar may keep running."""
    _copy(state_dir, to)


@command.command()
@click.argument("backup_dir", type=_EXISTING)
@click.argument("state_dir", type=_NEW)
def restore(backup_dir: Path, state_dir: Path) -> None:
    """Copy a backup to a STATE_DIR that holds no state and has no sidecar running."""
    _copy(backup_dir, state_dir)


@command.command()
@click.argument("state_dir", type=_EXISTING)
def verify(state_dir: Path) -> None:
    """Read every record of a backup, or of a stopped sidecar's STATE_DIR."""
    with _explained():
        try:
            (folder := Folder(state_dir)).lock()
        except InUseError as error:
            raise InUseError(f"{error}; `authroute state backup` verifies as it copies") from None
        click.echo(f"{state_dir} is whole: {backup.verify(folder)}")


@command.command()
@click.argument("state_dir", type=_EXISTING)
@click.argument("url")
def archive(state_dir: Path, url: str) -> None:
    """Copy the journal in STATE_DIR to an archive, for a sidecar that did not do so itself."""
    from authroute.storage.archive.copier import Copier  # needs the `archive` extra

    folder = Folder(state_dir)
    if not segments_in(folder.journal):
        raise click.ClickException(f"{state_dir} holds no journal")
    with _explained():
        records = Copier(folder, url).copy(datetime.now(UTC).date().isoformat())
    click.echo(f"Copied {records:,} records")
