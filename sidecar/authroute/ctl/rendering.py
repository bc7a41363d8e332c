"""Renders the sidecar's answers as text and tables. Names from traffic are never read as markup."""

import base64
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from authroute.payments.masking import printable
from authroute_client.v1 import router_pb2 as api

_MAX_FACTORS = 8


def console() -> Console:
    terminal = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not terminal.is_terminal:
        terminal.width = 200
    return terminal


def line(text: str, style: str = "") -> Text:
    """Returns the text with its control characters made harmless, ready to print."""
    return Text(printable(text), style)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> RenderableType:
    """Returns a table to print, without the columns that are empty throughout."""
    cells = [[str(cell) for cell in row] for row in rows]
    shown = [index for index in range(len(columns)) if any(row[index] for row in cells)]
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index in shown:
        is_number = index and all(row[index][:1] in "0123456789+-" for row in cells)
        result.add_column(columns[index], justify="right" if is_number else "left", overflow="fold")
    for row in cells:
        result.add_row(*(line(row[index]) for index in shown))
    return result if cells else Group()


def percent(part: float, whole: float = 1) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def enum_name(enum: object, value: int) -> str:
    """Returns a protobuf enum value as users write it, so RESULT_NOT_SENT becomes not-sent."""
    return enum.Name(value).partition("_")[2].lower().replace("_", "-")  # type: ignore[attr-defined]


def decision(answer: api.RouteResponse) -> RenderableType:
    is_estimated = answer.HasField("approval_chance")
    return Group(
        line(f"order   {', '.join(answer.acquirers) or '(nobody)'}"),
        line(f"source  {enum_name(api.Source, answer.source)}  {answer.reason}".rstrip()),
        line(f"chance  {percent(answer.probability)}"),
        line(f"rate    {percent(answer.approval_chance) if is_estimated else '(no estimate)'}"),
        line(f"token   {base64.b64encode(answer.token).decode() or '(none)'}"),
    )


def receipt(answer: api.ReportOutcomeResponse) -> RenderableType:
    remarks = (
        enum_name(api.Disposition, answer.disposition),
        answer.reason,
        answer.decline_class and f"decline class: {answer.decline_class}",
        "it is safe to try the next acquirer" if answer.try_next_acquirer else "",
        "it calls for 3DS at the same acquirer" if answer.needs_authentication else "",
        f"wait {answer.retry_after_seconds} s before a retry" if answer.retry_after_seconds else "",
    )
    return line("; ".join(filter(None, remarks)))


def estimates(answer: api.InspectResponse) -> RenderableType:
    if not answer.estimates:
        return line("No acquirer has been seen yet. Name some with --acquirers.")
    columns = (
        "acquirer",
        "rate",
        "95% interval",
        "outcomes",
        "level",
        "chance",
        "incident",
        "held by",
    )
    rows = (
        (
            e.acquirer,
            percent(e.rate),
            f"{percent(e.low)} to {percent(e.high)}",
            f"{e.outcomes:,.0f}",
            e.level,
            percent(e.chance),
            e.incident,
            e.constraint,
        )
        for e in answer.estimates
    )
    return Group(
        line(f"rule {answer.rule}, strategy {answer.strategy}"),
        table(columns, rows),
        *_deciding_factors(answer),
    )


def _deciding_factors(answer: api.InspectResponse) -> list[RenderableType]:
    if not answer.factors:
        return []
    first, second = (each.acquirer for each in answer.estimates[:2])
    rows = ((f.scope, f.where, f"{f.points:+.1f}") for f in answer.factors[:_MAX_FACTORS])
    return [
        line(""),
        line(f"what puts {first} ahead of {second}, in points of approval rate:"),
        table(("fields", "values", "points"), rows),
    ]


def _main_factors(answer: api.GetStatsResponse) -> list[RenderableType]:
    if not answer.factors:
        return []
    rows = ((f.scope, f"{f.points:.1f}") for f in answer.factors[:_MAX_FACTORS])
    return [line(""), table(("what makes acquirers differ", "typical gap, points"), rows), line("")]


def stats(answer: api.GetStatsResponse) -> RenderableType:
    if not answer.ready:
        return Group(line("State is still loading."), *warnings(answer))
    firsts = sum(each.routed_first for each in answer.acquirers)
    rows = (
        (
            a.name,
            f"{a.routed_first:,}",
            percent(a.routed_first, firsts),
            f"{a.attempts:,}",
            percent(a.approved, a.attempts),
        )
        for a in answer.acquirers
    )
    whose = "the whole fleet" if answer.pods else f"configuration {answer.config_version}"
    return Group(
        line(f"strategy {answer.strategy}, {whose}, {answer.keys:,} keys"),
        line(
            f"routed {answer.routed:,}: {answer.learned:,} learned, {answer.static_order:,} "
            "static, "
            f"{answer.fallbacks:,} fallback; {answer.unanswered:,} with no final outcome"
        ),
        *(line(f"  {code}: {n:,}") for code, n in sorted(answer.decision_reasons.items())),
        line(
            f"outcomes: {answer.outcomes_accepted:,} accepted ({answer.outcomes_pending:,} "
            f"pending, {answer.outcomes_corrected:,} corrections), "
            f"{answer.outcomes_duplicate:,} duplicate, {answer.outcomes_rejected:,} rejected"
        ),
        *(line(f"  {code}: {n:,}") for code, n in sorted(answer.rejection_reasons.items())),
        *_expired(answer),
        table(("acquirer", "first", "share", "attempts", "approved"), rows),
        *_main_factors(answer),
        *pods(answer),
        *warnings(answer),
    )


def _expired(answer: api.GetStatsResponse) -> list[Text]:
    count = answer.pending_expired
    return [line(f"pending for too long, and counted as not paid: {count:,}")] if count else []


def pods(answer: api.GetStatsResponse) -> list[RenderableType]:
    if not answer.pods:
        return []
    rows = (
        (
            pod.name,
            pod.version,
            pod.config_version + (" (differs)" if pod.is_config_odd else ""),
            f"{pod.lag_ms / 1000:.1f} s",
            f"{pod.routed:,}",
            "silent" if pod.is_silent else ", ".join(sorted(pod.problems)) or "none",
        )
        for pod in answer.pods
    )
    lines = [
        line(f"problem on {pod.name}: {part}: {what}", "red")
        for pod in answer.pods
        for part, what in sorted(pod.problems.items())
        if not pod.is_silent
    ]
    if any(pod.is_config_odd for pod in answer.pods):
        lines.append(line("the pods' configurations differ", "yellow"))
    columns = "pod", "version", "configuration", "lag", "routed", "problems"
    return [line(""), table(columns, rows), *lines]


def warnings(answer: api.GetStatsResponse) -> list[Text]:
    """Returns lines on problems, incidents, drains, unknown codes, stopped rules and contracts."""
    problems = {} if answer.pods else answer.problems  # each pod's are shown with it
    lines = [line(f"problem: {part}: {what}", "red") for part, what in sorted(problems.items())]
    for each in answer.incidents:
        where = "everywhere" if each.scope == "all" else f"for {each.scope} {each.where}".rstrip()
        text = f"{each.severity}: {each.acquirer or 'every acquirer'} {where}"
        text += f" ({each.confidence:.0%} sure)"
        text += "" if each.acquirer else ", so the trouble is on the issuer's side"
        lines.append(line(text, "red"))
    lines += drains(answer)
    if answer.unknown_codes:
        counts = sorted(answer.unknown_codes.items(), key=lambda each: -each[1])
        listed = ", ".join(f"{code} ({count:,})" for code, count in counts)
        lines.append(line(f"codes not understood: {listed}", "yellow"))
        lines.append(line("  give each a namespace, as in iso:91, or add it under [codes]"))
    for rule, why in sorted(answer.stopped_rules.items()):
        lines.append(line(f"static order: rule {rule} is {why}", "yellow"))
    for c in answer.contracts:
        limits = f"{percent(c.min_share)} to {percent(c.max_share)}"
        lines.append(line(f"contract: {c.acquirer} has {percent(c.share)}, within {limits}"))
    return lines


def drains(answer: api.GetStatsResponse) -> list[Text]:
    lines = []
    for drain in (*answer.drains, *answer.planned_drains):
        scope = ", ".join(f"{name} {text}" for name, text in sorted(drain.scope.items()))
        who = f"{drain.acquirer} for {scope}" if scope else drain.acquirer
        note = f" ({drain.note})" if drain.note else ""
        if drain.start_unix_ms:
            window = f"{_format_time(drain.start_unix_ms)} to {_format_time(drain.end_unix_ms)}"
            lines.append(line(f"planned drain: {who}, from {window}{note}"))
        else:
            left = timedelta(seconds=round(drain.remaining_ms / 1000))
            lines.append(line(f"drained: {who}, for another {left}{note}", "yellow"))
    return lines


def drain_list(answer: api.GetStatsResponse) -> RenderableType:
    return Group(*drains(answer) or [line("No drain is in force or planned.")])


def attempts(answer: api.ExplainResponse) -> RenderableType:
    payments = [list(own) for _, own in groupby(answer.attempts, lambda a: a.payment_number)]
    parts: list[RenderableType] = []
    for number, own in enumerate(payments, 1):
        if len(payments) > 1:
            parts.append(line(f"Payment {number} of {len(payments)} with this id", "bold"))
        parts += (part for attempt in own for part in _attempt(attempt))
    return Group(*parts)


def _attempt(attempt: api.Attempt) -> Iterable[RenderableType]:
    point = f" of {attempt.decision_point}" if attempt.decision_point else ""
    yield line(f"Attempt {attempt.attempt}{point}, {_format_time(attempt.time_unix_ms)}", "bold")
    if not attempt.candidates:
        yield line("No decision is on record: the gateway routed it, or another pod did.")
    else:
        fields = [(f.name, v) for f, v in attempt.payment.ListFields() if f.name != "attributes"]
        fields += sorted(attempt.payment.attributes.items())
        yield line(", ".join(f"{name} {value}" for name, value in fields))
        yield line(
            f"rule {attempt.rule}, strategy {attempt.strategy}, group {attempt.group}, "
            f"configuration {attempt.config_version}"
        )
        first = "nobody was allowed"
        if attempt.acquirers:
            first = f"{attempt.acquirers[0]} went first, with chance {percent(attempt.probability)}"
        yield line(f"{first}: {attempt.reason or 'learned'}")
    if attempt.is_repeat:
        yield line("the request was a repeat, and got the order that it had before")
    if attempt.shadow_choice:
        yield line(f"the strategy would have chosen {attempt.shadow_choice}")
    rows = (
        (
            c.acquirer,
            percent(c.rate) if c.HasField("rate") else "",
            percent(c.chance),
            percent(c.incident_chance) if c.incident_chance >= 0.01 else "",
            f"{100 * c.contract_bonus:+.2f}" if c.contract_bonus else "",
            percent(c.fee_cost) if c.fee_cost else "",
            c.constraint,
        )
        for c in attempt.candidates
    )
    yield table(("acquirer", "rate", "chance", "incident", "contract", "fees", "held by"), rows)
    for o in attempt.outcomes:
        result = f"{enum_name(api.Result, o.result)} {o.response_code}".rstrip()
        counted = enum_name(api.Disposition, o.disposition)
        if o.is_expired:
            counted += ", expired: it counts as not paid"
        elif o.stands:
            counted += ", stands"
        elif o.disposition == api.DISPOSITION_ACCEPTED:
            counted += ", replaced"
        yield line(f"outcome: {result} at {o.acquirer}, {_format_time(o.time_unix_ms)} ({counted})")
    yield line("" if attempt.outcomes else "no outcome has been reported")


def _format_time(unix_ms: int) -> str:
    return f"{datetime.fromtimestamp(unix_ms / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
