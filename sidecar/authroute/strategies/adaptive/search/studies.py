"""Shows each pod's scout what the others study. Alone, one of twenty would be 20 times as slow.

A study counts against every pod's allowance, so a fleet studies no more than one sidecar would.
"""

from authroute.arrays.bulletin import Outbox, post
from authroute.arrays.jit import kernel
from authroute.arrays.types import Array, Record
from authroute.payments.attributes import MAX_ATTRIBUTES
from authroute.payments.records import by_place
from authroute.strategies.adaptive.layout import Learner, Model
from authroute.strategies.adaptive.path import read_values
from authroute.strategies.adaptive.search.scouting import scout
from authroute.strategies.adaptive.traits import Trait, amount_in, time_in
from authroute.strategies.adaptive.work import Work


@kernel
def post_study(outbox: Outbox, work: Work, payment: Record, weight: float, residual: float) -> None:
    """Of the payment, only what the scout reads: no id, no BIN, and no exact amount or time."""
    study = post(outbox)
    study.acquirer = work.arms[0].acquirer
    study.weight = weight
    study.residual = residual
    study.say = work.steps[0].say
    told = study.payment
    for place, digest in enumerate(by_place(payment).digests):
        by_place(told).digests[place] = digest
    for place in range(MAX_ATTRIBUTES):
        told.attributes[place] = payment.attributes[place]
    told.id = told.rollout_id = told.bin6 = told.bin8 = 0
    told.amount_minor = amount_in(work.values[Trait.BAND.value])
    told.time = time_in(work.values[Trait.HOUR.value])
    told.attempt = payment.attempt
    told.tried_at = payment.tried_at
    told.failed_with = payment.failed_with


@kernel
def hear_studies(model: Model, learner: Learner, work: Work, studies: Array) -> None:
    status = model.status.rows[1]
    for study in studies:
        if not (0 <= study.weight <= 1 and abs(study.residual) <= 1 and study.say > 0):
            continue
        read_values(model, work, study.payment)
        work.arms[0].acquirer = study.acquirer
        work.steps[0].say = study.say
        scout(status, learner.candidates, work, study.weight, study.residual)
        status.study_debt += 1
        status.outcomes += 1
