"""Compiles, or loads from the cache, every kernel that serving a configuration can reach."""

from authroute.arrays.recent_set import relink
from authroute.arrays.table import table_over
from authroute.config.schema import Config, Limits
from authroute.fleet import warm_up as fleet
from authroute.payments.attributes import PREFIX
from authroute.payments.reading import payments_with
from authroute.routing.repeats import Repeats
from authroute.routing.state import State
from authroute.service.messages.answers import Settled, outcome_answers, route_answers
from authroute.service.messages.fallback import Fallback
from authroute.service.messages.outcomes import OutcomeReader
from authroute.service.messages.routes import read_routes
from authroute.storage.journal.packing import (
    pack_outcomes,
    pack_routes,
    unpack_outcomes,
    unpack_routes,
)

_SMALL = Limits(keys=100, duplicate_window=100)


def with_every_control() -> Config:
    return Config.model_validate(
        {
            "holdout_percent": 1,
            "objective": "net-value",
            "margin_percent": 1,
            "acquirers": {"a": {"min_percent": 1, "floor_percent": 1}},
            "points": {"p": {}},
        }
    )


def warm_up(config: Config, with_fleet: bool = False) -> State:
    """It runs on a state of its own, so it can do so while payments are served."""
    state = State(
        config.model_copy(update={"limits": _SMALL}), repeats=Repeats(_SMALL.duplicate_window)
    )
    state.router.on_error = lambda error: None  # it will show on live traffic
    state.router.warm_up()
    payments_with({f"{PREFIX}name": ["value"]})
    fallback = Fallback(config)
    routes = read_routes([], 0.0, fallback)
    state.route(routes)
    route_answers(routes)
    unpack_routes(pack_routes(routes), routes.menus)
    batch, meanings = OutcomeReader(config).read([], 0.0)
    outcome_answers(Settled(batch, meanings, state.settle(batch)), state.ledger, 1, True)
    unpack_outcomes(pack_outcomes(batch), batch.reports)
    if with_fleet:
        fleet.warm_up(state)
    return state


def try_out(config: Config, with_fleet: bool) -> State:
    """Also raises if this machine could not hold its limits. Asking takes no memory."""
    state = warm_up(config, with_fleet)
    try:
        State(config)
    except MemoryError:
        raise ValueError("its [limits] are more than this machine's memory can hold") from None
    return state


def warm_up_recovery(state: State) -> None:
    """What a restart needs, and a first start does not."""
    for ring in state.rings().values():
        relink(ring)
    for table in state.router.tables.by_name.values():
        table_over(table.rows, 2, _SMALL.keys)
