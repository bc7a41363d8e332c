"""Opens an archive. Credentials come from the environment, as each cloud's own tools take them."""

from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import obstore.store
from obstore.exceptions import BaseError

from authroute.storage.archive.errors import ArchiveError

FAILURES = BaseError, OSError
_SCHEMES = "s3", "gs", "az", "abfs", "abfss", "file"
_RETRIES: Any = {"max_retries": 2, "retry_timeout": timedelta(seconds=30)}


def open_store(url: str) -> Any:
    """Asks nothing of a remote store. A folder must exist."""
    folder = folder_of(url)
    try:
        if folder:
            return obstore.store.LocalStore(folder.resolve(strict=True))
        return obstore.store.from_url(url, retry_config=_RETRIES)
    except (*FAILURES, ValueError) as error:
        raise ArchiveError(error) from None


def folder_of(url: str) -> Path | None:
    """None for a remote store. The URL is never repeated if it might hold a secret."""
    if "://" not in url:
        return Path(url)
    parts = urlsplit(url)
    if parts.scheme not in _SCHEMES or parts.query or parts.password:
        raise ArchiveError(
            "write s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH or a folder, "
            "and put any endpoint and credentials in the environment"
        )
    return Path(url.removeprefix("file://")) if parts.scheme == "file" else None
