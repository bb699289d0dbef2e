"""Triage answers as evidence: right on average, and worth as many labels as the tuner says."""

import numpy as np
import pytest

from taxoroute.messages import Rank
from taxoroute.tuning.holding.answers import TriageAnswers
from taxoroute.tuning.holding.curves import ErrorCurve
from taxoroute.tuning.holding.evidence import JudgedChoice, Labelled, Spans

TICKETS, IN_FORCE, LOOSER, SAMPLES = 4000, 0.8, np.array([0.6]), 300


@pytest.fixture(scope="module")
def everyone():
    """Every ticket's spans, had all been labelled. Mistakes gather where the model is unsure."""
    random = np.random.default_rng(0)
    chances = 1 - random.random(TICKETS) ** 3 / 2
    wrong = random.random(TICKETS) < np.where(chances < IN_FORCE, 1 - chances, 0.01)
    labelled = [
        Labelled(
            key, key, key, chance < IN_FORCE, [JudgedChoice(chance, True, 0, 1, True, w, False)]
        )
        for key, (chance, w) in enumerate(zip(chances, wrong, strict=True))
    ]
    return Spans.none().updated(labelled, descend=True, most=TICKETS)


def estimates(everyone, *, lazy=0.0, agreement=1.0):
    """By audit sample, the error and its size, without and with the answers."""
    random, found = np.random.default_rng(1), []
    for _ in range(SAMPLES):
        is_audited = (random.random(TICKETS) < 0.2)[everyone.key]
        audit, answers = everyone.take(is_audited), everyone.take(~is_audited & everyone.was_triage)
        answers = answers._replace(
            rank=np.full_like(answers.rank, Rank.TRIAGE),
            wrong=answers.wrong & (random.random(len(answers.key)) >= lazy),
        )
        curves = (
            ErrorCurve.of(e, LOOSER)
            for e in (audit, TriageAnswers(answers, agreement).beside(audit))
        )
        found.append([(each.error[0], each.size[0]) for each in curves])
    return np.transpose(found, (1, 2, 0))


def test_the_error_stays_unbiased_and_is_known_as_well_as_its_size_says(everyone):
    (alone, labels), (error, size) = estimates(everyone)
    true = ErrorCurve.of(everyone, LOOSER).error[0]
    assert error.mean() == pytest.approx(true, abs=0.001)
    assert np.median(size / labels) > 1.5
    assert alone.var() / error.var() > 0.9 * np.median(size / labels)


def test_a_reviewer_who_accepts_any_suggestion_does_not_flatter_the_error(everyone):
    (alone, _), (error, _) = estimates(everyone, lazy=0.7)
    assert error.mean() == pytest.approx(alone.mean(), abs=0.001)


def test_answers_that_differ_from_the_audits_labels_count_for_nothing(everyone):
    alone, with_answers = estimates(everyone, agreement=0.5)
    assert (alone == with_answers).all()
