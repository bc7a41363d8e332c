"""The default strategy: a contextual bandit that also watches for incidents.

It models each acquirer's approval rate with a hierarchical logistic regression, explores with an
upper confidence bound (UCB), and detects incidents with hidden Markov filters. docs/adaptive.md
explains it for users.

A feature is something known of a payment, such as its issuer. A term is a feature or an interaction
of features, and has a level for each value. A cell is one acquirer at one level. The plan is the
list of the terms in use, with their variances. layout.py has the tables that hold all this.

ranking.py and learning.py take each payment through the steps below. A step fills only its own
scratch type, which later steps read. In a signature, the scratch that is filled comes after the
inputs. So does `buffer`, which is room for one row's sums and carries nothing between steps.

    A route                   reads                             fills
    lookup                    the payment, the tables           Path
    posterior                 Path                              Posterior
    incidents.replies         Path                              reply counts
    incidents.filters         Path                              Health
    choosing                  all four                          the candidates' chances

    An outcome may be held back by feedback/. It goes through the first three, and then these:
    incidents.filters         Path                              beliefs, the incident weight
    incidents.outliers        Path, beliefs                     the outlier weight
    incidents.cusum           Path, Posterior, both weights     each cell's CUSUM statistic
    incidents.observing       Path, Posterior, beliefs          each filter's odds
    search.interactions       Path, both weights                each candidate's score statistic
    update                    Path, Posterior, both weights     the sums, the terms' statistics

Once in many outcomes, search.planning makes a new plan from the terms' statistics.
"""

from collections.abc import Sequence

from authroute.arrays.decaying_sums import Carried
from authroute.arrays.types import Array
from authroute.strategies.adaptive import describing, format_1, learning, ranking, rekeying
from authroute.strategies.adaptive.incidents import listing
from authroute.strategies.adaptive.layout import open_learner, open_model
from authroute.strategies.adaptive.lookup import Path, new_path
from authroute.strategies.adaptive.posterior import Posterior
from authroute.strategies.adaptive.search.planning import Planner
from authroute.strategies.base import Estimate, Factor, Incident, OpenTable, Strategy
from authroute.strategies.settings import Settings


class Adaptive(Strategy):
    priced = True

    def __init__(self, parameters: Settings, key: Sequence[str], open_table: OpenTable) -> None:
        self._model = open_model(open_table)
        self._learner = open_learner(open_table)
        self._route_scratch = ranking.new_scratch()
        self._outcome_scratch = learning.new_scratch()
        self._planner = Planner(self._model, self._learner)

    def rank(self, payments: Array, options: Array) -> None:
        ranking.rank(self._model, payments, options, self._route_scratch)

    def sent(self, payments: Array) -> None:
        ranking.count_flights(self._model, self._learner, payments, self._route_scratch)

    def learn(self, payments: Array, outcomes: Array) -> None:
        done = 0
        while True:
            done += learning.learn(
                self._model, self._learner, payments[done:], outcomes[done:], self._outcome_scratch
            )
            if done and self._planner.is_due:
                self._planner.review()
            if done == len(payments):
                return

    def impute(self, payments: Array, outcomes: Array) -> None:
        self.learn(payments, outcomes)

    def rekey(self, old: Array, new: Array) -> None:
        rekeying.rekey(self._model, old, new, new_path())

    def inspect(self, payment: Array, options: Array) -> list[Estimate]:
        return self._explain(payment, options).estimates()

    def factors(self, payment: Array, options: Array) -> list[Factor]:
        return self._explain(payment, options).factors()

    def main_factors(self) -> list[Factor]:
        return describing.main_factors(self._model, self._planner.term_stats())

    def incidents(self, now: float) -> list[Incident]:
        return listing.incidents(self._model.evidence.table, self._learner.suspects, now)

    def carried(self) -> dict[str, Carried]:
        return {
            "effects": Carried(self._model.evidence, format_1.OLD_KEYS),
            "terms": Carried(self._learner.term_stats, format_1.OLD_TERM_STATS),
            "replies": Carried(self._model.replies),
        }

    def _explain(self, payment: Array, options: Array) -> describing.Explanation:
        options = options.copy()
        depth = ranking.rank(self._model, payment, options, self._route_scratch)
        scratch = self._route_scratch[0]
        path = Path(*scratch["path"])
        path = path._replace(levels=path.levels[:depth])
        posterior = Posterior(*scratch["posterior"])
        candidates = options[0, : payment["candidates"][0]]
        return describing.Explanation(
            self._model.plan.rows, path, posterior, scratch["health"]["arms"], candidates
        )
