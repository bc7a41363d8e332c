"""`authroute replay`."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click
import grpc
import numpy as np
import xxhash

from authroute.arrays.types import Array
from authroute.cli import terminal
from authroute.cli.log_options import LOG_FILE, account, log_options, read
from authroute.ctl.session import Session, connection_options
from authroute.lab.logs.reader import Hints, Log
from authroute.lab.logs.retries import number_attempts
from authroute.payments.fields import TEXT_FIELDS
from authroute_client.v1 import router_pb2 as api
from authroute_client.v1.router_pb2_grpc import RouterStub

_BATCH = 1024
_PATIENCE_S = 120


@click.command("replay")
@click.argument("path", metavar="LOG", type=LOG_FILE)
@connection_options
@log_options
@terminal.json_option
def command(path: Path, hints: Hints, as_json: bool) -> None:
    """Teach a running sidecar from a log of past payments, oldest first.

    It is safe to run again: within the duplicate window, a row counts once.
    """
    session = Session()
    session.call("GetStats", api.GetStatsRequest())  # before a long read, not after it
    log = read(path, hints, keep_ids=True)
    attempts, rule = number_attempts(log)
    total = int(log.rows["attempts"].sum(dtype=np.int64))
    answers = Counter[str]()
    outcomes = _outcomes(log, attempts)
    with session.open() as channel, terminal.progress("Teaching") as on_progress:
        try:
            while batch := list(islice(outcomes, _BATCH)):
                answers.update(_deliver(RouterStub(channel), batch))
                on_progress(answers.total() / total)
        except grpc.RpcError as error:
            cause = session.failure(error).message
            raise click.ClickException(
                f"stopped after {answers.total():,} outcomes: {cause}"
            ) from None
    if as_json:
        counts = {"rows_read": log.rows_read, "rows_used": log.rows_used, "skipped": log.skipped}
        terminal.print_json({**counts, "mapping": log.mapping, "outcomes": answers})
    else:
        told = ", ".join(f"{count:,} {answer}" for answer, count in answers.items())
        terminal.say(*account(log), f"Retries: {rule}", f"Outcomes: {told}")


def _deliver(stub: RouterStub, batch: list[api.ReportOutcomeRequest]) -> Iterator[str]:
    deadline = time.monotonic() + _PATIENCE_S
    while batch:
        request = api.ExchangeRequest(outcomes=batch)
        (response,) = stub.Exchange(iter([request]), timeout=30)
        batch = []
        reason = ""
        for outcome, answer in zip(request.outcomes, response.outcomes, strict=True):
            if answer.send_again:
                batch.append(outcome)
                reason = answer.reason
            elif answer.disposition == api.DISPOSITION_REJECTED:
                yield f"rejected as {answer.reason.partition(':')[0]}"
            else:
                yield "accepted" if answer.disposition == api.DISPOSITION_ACCEPTED else "duplicate"
        if batch and time.monotonic() > deadline:
            raise click.ClickException(f"the sidecar keeps putting outcomes off: {reason}")
        time.sleep(0.2 * bool(batch))


def _outcomes(log: Log, attempts: Array) -> Iterator[api.ReportOutcomeRequest]:
    rows = log.rows
    fields = log.segments.select(name for name in log.segments.columns if name in TEXT_FIELDS)
    segments = [api.Payment(**each) for each in fields.to_dicts()] or [
        api.Payment()
    ] * log.segments.height
    # With no id of its own, a row is known by the log's content and its place in it.
    content = xxhash.xxh3_64(repr((log.acquirers, log.segments.rows())).encode())
    for name in sorted(rows.keys() & {"time", "segment", "acquirer", "attempts", "approved"}):
        content.update(rows[name].data)
    times = rows.get("time", np.zeros(log.rows_used, np.int64))
    rng = np.random.default_rng(0)
    # With no times, the file may be sorted by outcome, which would look like an outage.
    order = np.lexsort((rng.random(log.rows_used), attempts, times))
    for part in np.array_split(order, 1 + len(order) // 100_000):
        columns = (
            each[part].tolist()
            for each in (
                rows["segment"],
                rows["acquirer"],
                rows["attempts"],
                rows["approved"],
                attempts,
                times,
            )
        )
        ids = (
            log.ids.gather(part).to_list()
            if log.ids is not None and not log.has_counts
            else [None] * len(part)
        )
        for row, own_id, segment, acquirer, count, approved, attempt, moment in zip(
            part.tolist(), ids, *columns, strict=True
        ):
            for copy in range(count):
                is_approved = (
                    copy + 1
                ) * approved // count > copy * approved // count  # spread evenly
                outcome = api.ReportOutcomeRequest(
                    payment=segments[segment],
                    attempt=attempt,
                    acquirer=log.acquirers[acquirer],
                    result=api.RESULT_APPROVED if is_approved else api.RESULT_DECLINED,
                    time_unix_ms=moment,
                    historical=True,
                )
                outcome.payment.id = own_id or f"replay-{content.hexdigest()}-{row}-{copy}"
                yield outcome
