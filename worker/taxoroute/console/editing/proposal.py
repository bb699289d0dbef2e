"""What `init` makes of the topic's outputs, told without any field that the console hides."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from taxoroute.console.problems import for_browser
from taxoroute.console.review.content import Content, all_fields, chosen_fields
from taxoroute.errors import PolicyError, TaxorouteError
from taxoroute.inference.first_policy import FirstPolicy, first_policy
from taxoroute.inference.questions import NONE, Rival, RivalReadingsError
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster
from taxoroute.messages import Records, read_outputs
from taxoroute.messages.encodings import JSON_ONLY
from taxoroute.messages.fields import Forwarding
from taxoroute.policy import Document, Policy
from taxoroute.problems import Option
from taxoroute.prose import counted, listed
from taxoroute.registry import RegistryError
from taxoroute.traffic.topic_sample import TopicSample


@dataclass
class PublisherAnswers:
    """What the publisher has said so far."""

    choices: dict[str, str] = field(default_factory=dict)
    classes: list[str] | None = None
    departments: int | None = None
    taxonomy: Document | None = None
    """The policy that their sheet makes."""


class Question(NamedTuple):
    text: str
    rivals: list[Rival]
    """Empty where the names of the classes are wanted."""


class ProposedPolicy(NamedTuple):
    found: FirstPolicy
    content: Content
    """Of `found.ticket`."""
    shows_id: bool
    warnings: list[str]


def propose(
    cluster: Cluster, answers: PublisherAnswers, fields: Mapping[str, str]
) -> ProposedPolicy | Question:
    """`fields` are the operator's choice of what a ticket shows. Without any, it shows all."""
    source, shown = _sample(cluster), Forwarding(list(fields.values()) or None)
    first: list[Records] = []

    def batches(policy: Policy) -> Iterator[Records]:
        for batch in source.batches(policy):
            if not first:
                first.append(batch)
            yield batch

    try:
        found = first_policy(
            source.sample,
            classes=answers.classes,
            taxonomy=Policy(answers.taxonomy) if answers.taxonomy else None,
            departments=answers.departments,
            choices=answers.choices,
            outputs=batches,
        )
    except RivalReadingsError as error:
        return Question(for_browser(error.question), [_told(each, shown) for each in error.rivals])
    except (BrokerError, RegistryError, PolicyError):
        raise
    except TaxorouteError as error:
        if any(isinstance(r, Option) and r.name == "classes" for r in error.problem.remedies):
            return Question(for_browser(error.problem.cause), [])
        if shown.is_everything:
            raise
        raise TaxorouteError(
            "The console cannot work out how to read these outputs, and the reason may quote "
            "fields that it does not show. Ask whoever runs taxoroute to run "
            "`taxoroute init --from-kafka`, which gives it."
        ) from None
    shows_id = shown.keeps(found.layout.id)
    if not shows_id:
        found = replace(found, understood=found.understood | {"id": f"at {found.layout.id}"})
    return ProposedPolicy(
        found, _content(found, first[0], fields), shows_id, _warnings(found, shown)
    )


def _sample(cluster: Cluster) -> TopicSample:
    names = cluster.settings.outputs_topics
    topics = cluster.topics(names).values()
    if lacking := [each.name for each in topics if not (each.exists or each.hidden)]:
        cause = f"there is no topic {listed(lacking)}"
    else:
        try:
            return TopicSample(cluster)
        except (BrokerError, RegistryError):
            raise
        except TaxorouteError:
            cause = f"nothing is on {listed(names)}"
    raise TaxorouteError(
        f"There are no outputs to go by, since {cause}. Try again once the model has sent some, "
        "or ask whoever runs taxoroute to name its topic in TAXOROUTE_OUTPUTS_TOPIC."
    )


def _told(rival: Rival, shown: Forwarding) -> Rival:
    """A description quotes what it found at its place, which may be anything."""
    choices = rival.choices
    place = choices.get("scores", choices.get("id", choices.get("model", NONE)))
    if shown.is_everything or place == NONE or ("each" not in choices and shown.keeps(place)):
        return rival
    parts = (f"{key.replace('_', ' ')}: {value or 'the top'}" for key, value in choices.items())
    return rival._replace(description=", ".join(parts))


def _content(found: FirstPolicy, records: Records, fields: Mapping[str, str]) -> Content:
    outputs = read_outputs(found.policy, records)
    if (body := dict(zip(outputs.ids, outputs.bodies, strict=True)).get(found.ticket.id)) is None:
        return Content([], shortened=False)
    message = JSON_ONLY.value(b"[%b]" % body, None)[0]
    if fields:
        return chosen_fields(message, fields)
    return all_fields(message, found.policy, blind=False)


def _warnings(found: FirstPolicy, shown: Forwarding) -> list[str]:
    unreadable = [
        f"{counted(count, 'message')} could not be routed ({reject.reason.replace('_', ' ')})."
        + (f" In the first, {reject.detail}" if shown.is_everything else "")
        for reject, count in found.rejects
    ]
    hidden = [] if shown.is_everything else list(map(str, found.layout.passed_over))
    return unreadable + [each for each in found.cautions if not any(h in each for h in hidden)]
