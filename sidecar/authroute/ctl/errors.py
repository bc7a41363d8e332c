"""Errors as both commands print them."""

import click

from authroute.payments.masking import printable, scrub


class CarefulGroup(click.Group):
    """An error may quote a name from traffic or from a file, which a terminal must not obey."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            lines = scrub(error.message).split("\n")
            error.message = "\n".join(map(printable, lines))  # type: ignore[misc]
            raise
