"""A policy that misreads its outputs is told only what has been tried on them."""

from taxoroute.inference.advice import layout_advice
from taxoroute.policy import Policy
from taxoroute.publishing.hazards import hazards
from tests.inference.simulated import CLASSES, SHOP, messages, named, ranked, records, scores


def shop(**layout):
    return Policy(SHOP.document | {"input": layout})


def test_a_feature_beside_the_best_class_is_not_taken_for_its_score():
    sent = [
        {"id": at, "predicted": ranked(row)[0][0], "urgency": at / 40}
        | {"topics": [{"label": name, "prob": score} for name, score in ranked(row)]}
        for at, row in enumerate(scores())
    ]
    advice = layout_advice(SHOP, records(sent))
    assert list(map(str, advice.remedies)) == [
        "`input.scores: /topics`",
        "`input.score_field: prob`",
    ]
    [warning] = hazards(SHOP, records(sent))
    assert str(advice) in str(warning)


def test_a_stray_message_changes_no_layout():
    assert layout_advice(SHOP, records([*messages(), {"id": 1, "scores": {"Late": 1.0}}])) is None


def test_a_layout_that_the_rest_of_the_policy_would_refuse_is_not_advised():
    whole = Policy(SHOP.document | {"emit": "original"})
    batches = records([{"all": messages()[at : at + 2]} for at in range(0, 40, 2)])
    assert "`input.each: /all`" in str(layout_advice(SHOP, batches))
    assert layout_advice(whole, batches) is None


def test_rival_layouts_are_left_to_init():
    pairs = enumerate(zip(scores(), scores(seed=1), strict=True))
    sent = [{"id": at, "a": named(one), "b": named(other)} for at, (one, other) in pairs]
    assert list(map(str, layout_advice(SHOP, records(sent)).remedies)) == ["`taxoroute init`"]


def test_names_under_any_field_that_contradict_the_policys_order_are_noticed():
    sent = [
        {"id": m["id"], "p": m["scores"], "intents": m["labels"]} for m in messages("two lists")
    ]
    advice = layout_advice(shop(scores="/p", classes=CLASSES), records(sent))
    assert "in another order than the policy's. Set `input.classes: /intents`" in str(advice)


def test_entries_whose_ids_never_repeat_are_tickets_and_those_of_classes_are_not():
    def sample(id_of):
        pairs = ((CLASSES[at % 6], CLASSES[(at + 1) % 6]) for at in range(20))
        return records(
            [
                {"id": at, "all": [{"id": id_of(at, n), "label": n, "score": 0.8} for n in pair]}
                for at, pair in enumerate(pairs)
            ]
        )

    policy = shop(scores="/all", kind="independent")
    assert "`input.each: /all`" in str(layout_advice(policy, sample(lambda at, n: f"{at}{n}")))
    assert layout_advice(policy, sample(lambda at, name: CLASSES.index(name))) is None
