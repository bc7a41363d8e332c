"""What a caller can catch without having the `archive` extra."""

from authroute.payments.masking import excerpt


class ArchiveError(Exception):
    def __init__(self, cause: object) -> None:
        super().__init__(excerpt(str(cause).partition("\n\nDebug source")[0], 400))
