"""The fields and values of recent tickets, as far as the user could read them on a ticket."""

from typing import Any

from taxoroute.console.details import explanation
from taxoroute.console.pages.access import policy, user, workspace
from taxoroute.console.pages.policy.typed_values import spelt
from taxoroute.console.problems import as_clause
from taxoroute.console.users import Role
from taxoroute.kafka.clients import BrokerError
from taxoroute.messages.fields import Forwarding
from taxoroute.messages.layout import layout_of
from taxoroute.policy.sentences import field_words
from taxoroute.prose import counted
from taxoroute.publishing.plan import recent_outputs
from taxoroute.publishing.recent_fields import Mismatch, OutputFields
from taxoroute.registry import RegistryError


def offered_fields() -> dict[str, Any]:
    """For an override's form: each field with its commonest values, and a sentence about them."""
    try:
        records = recent_outputs(workspace().cluster, policy())
        outputs = OutputFields(policy(), records)
    except (BrokerError, RegistryError) as error:
        text = f"Type the field yourself, since recent tickets cannot be read: {as_clause(error)}."
        return {"fields": [], "text": explanation(text).plain}
    id_field = layout_of(policy(), records.decoder).id.text
    fields = [
        {"field": spelt(each.field), "values": [spelt(value) for value, _ in each.values]}
        for each in sorted(outputs.common())
        if each.field != id_field and _may_see(each.field)
    ]
    if not fields:
        return {"fields": [], "text": "Type the field yourself: recent tickets have none to offer."}
    tickets = counted(len(set(outputs.column(id_field))), "ticket")
    return {
        "fields": fields,
        "text": f"The boxes offer the fields and values of the last {tickets}.",
    }


def mismatch_sentences(mismatch: Mismatch) -> list[str]:
    """What recent tickets have where an override looks."""
    seen = [each for each in mismatch.fields if _may_see(each.field)]
    unseen = (field_words(each.field) for each in mismatch.fields if each not in seen)
    return [
        *mismatch._replace(fields=seen).sentences,
        *(f"The console does not show what tickets have in {field}." for field in unseen),
    ]


def _may_see(field: str) -> bool:
    """Outputs are of every department. No page of a ticket shows its key or its headers."""
    if user().role < Role.REVIEWER or user().departments is not None:
        return False
    limits = (list(workspace().options.fields.values()) or None, policy().spec.forward)
    return all(Forwarding(pointers).keeps(field) for pointers in limits)
