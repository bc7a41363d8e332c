"""Answers that need no state and no compiled code: while loading, and when all else fails."""

import functools
import json
import time
from collections.abc import Container, Sequence
from pathlib import Path

from authroute.payments.masking import scrub
from authroute.payments.reasons import Reason, Verdict, reason_text, verdict_text
from authroute_client.v1 import router_pb2 as api


def static_order(
    request: api.RouteRequest, reason: Reason, drained: Container[str]
) -> api.RouteResponse:
    names: Sequence[str] = list(dict.fromkeys(request.acquirers))
    if drained and not request.decision_point:
        names = sorted(names, key=drained.__contains__)
    return api.RouteResponse(
        acquirers=map(_scrubbed, names),
        source=api.SOURCE_FALLBACK,
        reason=reason_text(reason if names else Reason.NO_ACQUIRERS),
        probability=1,
    )


def _scrubbed(name: str) -> str:
    """A name far past the limit is cut, as masking megabytes would hold up other payments."""
    return _scrub_short(name[:1024]) if len(name) > 12 else name


_scrub_short = functools.lru_cache(1024)(scrub)


def rejection(verdict: Verdict, result: int) -> api.ReportOutcomeResponse:
    return api.ReportOutcomeResponse(
        disposition=api.DISPOSITION_REJECTED,
        reason=verdict_text(verdict),
        send_again=verdict in (Verdict.LOADING, Verdict.NOT_SAVING),
        try_next_acquirer=result == api.RESULT_NOT_SENT,
    )


def hinted_drains(hint: Path) -> set[str]:
    """Who was drained when the last checkpoint was made, and still is."""
    try:
        drains = json.loads(hint.read_bytes())
        return {
            drain["subject"] for drain in drains if drain["start"] <= time.time() < drain["end"]
        }
    except (OSError, ValueError, TypeError, KeyError):
        return set()
