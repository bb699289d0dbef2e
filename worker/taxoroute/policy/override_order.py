"""Which overrides can never take effect, since another always wins over them."""

from functools import lru_cache
from typing import Literal, NamedTuple

from taxoroute.policy.override_conditions import Condition
from taxoroute.policy.override_spec import MAX_OVERRIDES
from taxoroute.policy.overrides import Override
from taxoroute.policy.policy import Policy

Effect = Literal["node", "limits", "topic"]


class HiddenOverride(NamedTuple):
    name: str
    by: dict[Effect, str]
    """For each effect that it always loses, the override that takes it."""
    wholly: bool
    """Whether it has no other effect."""


def hidden_overrides(policy: Policy) -> list[HiddenOverride]:
    """Each is surely hidden. One that only several others hide together is not found."""
    hidden = []
    for override in policy.overrides:
        rivals = (o for o in policy.overrides if o.position < override.position or o.to is not None)
        wider = [other for other in rivals if _matches_whenever(other, override)]
        effects = _effects(override)
        by: dict[Effect, str] = {}
        for effect in effects:
            if winner := next((each for each in wider if _wins(each, override, effect)), None):
                by[effect] = winner.name
        if by:
            hidden.append(HiddenOverride(override.name, by, len(by) == len(effects)))
    return hidden


def _effects(override: Override) -> list[Effect]:
    spec = override.spec
    is_set: dict[Effect, bool] = {
        "node": spec.sets_node,
        "limits": spec.sets_limits,
        "topic": spec.sets_topic,
    }
    return [effect for effect in is_set if is_set[effect]]


def _wins(wider: Override, override: Override, effect: Effect) -> bool:
    if effect == "limits" and wider.to is not None:
        return True  # Wherever it stands, and even if it is this very override.
    if wider.position >= override.position or effect not in _effects(wider):
        return False
    if effect != "topic" or wider.spec.topic:
        return True
    tree = override.names.tree
    named = (place for node in override.routes for place in (tree.node == node).nonzero()[0])
    return bool(override.routes) and all(map(wider.topic_at, named))


def _matches_whenever(wider: Override, override: Override) -> bool:
    return (
        wider.conditions.keys() <= override.conditions.keys()
        and all(override.probability.get(at, 0) >= least for at, least in wider.probability.items())
        and all(
            _follows(condition, override.conditions[field], is_text=field[:1] not in ("", "/"))
            for field, condition in wider.conditions.items()
        )
    )


@lru_cache(MAX_OVERRIDES)
def _kinds(condition: Condition) -> frozenset[bool]:
    """For each value that it names, whether that is text."""
    named = [*condition.operands, *filter(None, [condition.prefix])]
    return frozenset(isinstance(each, str) for each in named)


def _follows(wider: Condition, given: Condition, *, is_text: bool) -> bool:
    """Whether every value that meets `given` meets `wider`."""
    if is_text and len(_kinds(wider) | _kinds(given)) > 1:
        return wider == given  # A header can be both a text and a number.
    if given.one_of is not None:
        return all(wider.holds_for((each,)) for each in given.one_of)
    if given.exists is False:
        return wider.holds(None)
    is_there = given.exists or given.prefix or given.bounds
    return (
        wider.one_of is None
        and (wider.exists is None or (wider.exists and bool(is_there)))
        and (given.prefix or "").startswith(wider.prefix or "")
        and (
            wider.at_least is None
            or (given.at_least is not None and given.at_least >= wider.at_least)
        )
        and (wider.below is None or (given.below is not None and given.below <= wider.below))
        and not any(given.holds_for((each,)) for each in wider.none_of)
    )
