"""The subcommands that change what the sidecar does."""

import re
from datetime import datetime
from typing import Any

import click

from authroute.ctl.session import Session, payment_options, subcommand, text_options
from authroute.payments.masking import printable
from authroute_client.v1 import router_pb2 as api

_UNIT_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_note = click.option("--note", help="Why, for the journal.")
_rule = click.option("--rule", default="*", help="One rule's name.  [default: every rule]")


def _duration_ms(context: click.Context, parameter: click.Parameter, text: str) -> int:
    if not re.fullmatch(r"(\d{1,7}(\.\d+)?[smhd])+", text.lower()):
        raise click.BadParameter("give a number and a unit, such as 90s, 30m, 1h30m or 2d")
    parts = re.findall(r"([\d.]+)(\w)", text.lower())
    return round(sum(float(number) * _UNIT_MS[unit] for number, unit in parts))


def _start_ms(context: click.Context, parameter: click.Parameter, text: str | None) -> int:
    try:
        moment = datetime.fromisoformat(text) if text else None
        if moment and not moment.tzinfo:
            raise ValueError
    except ValueError:
        raise click.BadParameter("give a time with its zone, such as 2027-03-01T02:00Z") from None
    return round(moment.timestamp() * 1000) if moment else 0


def _send(session: Session, **request: Any) -> None:
    answer = session.call("Command", api.CommandRequest(**request), 10)
    session.show(answer, lambda answer: printable(answer.summary))


@subcommand
@click.argument("acquirer")
@click.option("--for", "duration_ms", required=True, callback=_duration_ms, help="Such as 1h.")
@click.option("--at", "start_unix_ms", callback=_start_ms, help="Plan it: 2027-03-01T02:00Z.")
@text_options
@_note
def drain(session: Session, note: str, payment: api.Payment, **drain: Any) -> None:
    """Put an acquirer last for a while, now or in a maintenance window.

    With any of a payment's fields, such as --country DE, it is for such payments only.
    """
    _send(session, drain=api.DrainCommand(scope=payment, **drain), note=note)


@subcommand
@click.argument("acquirer")
@text_options
@_note
def undrain(session: Session, acquirer: str, payment: api.Payment, note: str) -> None:
    """End an acquirer's drains. If it has none now, cancel its planned ones.

    With any of a payment's fields, only the drains that were given just those fields.
    """
    _send(session, undrain=acquirer, undrain_scope=payment, note=note)


@subcommand
@_rule
@_note
def pause(session: Session, rule: str, note: str) -> None:
    """Answer with the static order until `resume`."""
    _send(session, pause=rule, note=note)


@subcommand
@_rule
@_note
def resume(session: Session, rule: str, note: str) -> None:
    """Undo a pause, or a stop by the guard."""
    _send(session, resume=rule, note=note)


@subcommand
@click.option("--acquirer", help="Forget this acquirer, for all payments.")
@payment_options
@_note
def reset(session: Session, acquirer: str | None, payment: api.Payment, note: str) -> None:
    """Forget what was learned about an acquirer, or about the key that the fields give."""
    if bool(acquirer) == bool(payment.ListFields()):
        raise click.UsageError("give either --acquirer, or a key's fields such as --merchant")
    what = {"reset_acquirer": acquirer} if acquirer else {"reset_key": payment}
    _send(session, **what, note=note)


ALL = (drain, undrain, pause, resume, reset)
