"""A subject and a body for each simulated ticket, as plain or as vague as its scores are."""

import random
import tomllib
from importlib.resources import files

from taxoroute.demo.help_desk import SimulatedTicket

WORDS = tomllib.loads((files("taxoroute.demo") / "wording.toml").read_text(encoding="utf-8"))
_PLAIN_FROM = 0.75  # The probability of the true class.
_ASIDE_FROM = 0.1  # That of its strongest rival.


def text_of(ticket: SimulatedTicket, chance: random.Random) -> dict[str, str]:
    """It always fits the true class, so a careful reader can do better than the model."""
    rivals = dict(ticket.probabilities)
    is_plain = rivals.pop(ticket.truth, 0) >= _PLAIN_FROM or ticket.broken
    subject, trouble = chance.choice(
        WORDS["classes"][ticket.truth]["plain" if is_plain else "vague"]
    )
    rival, aside = max(rivals, key=rivals.__getitem__), ""
    if ticket.misread:
        aside = chance.choice(WORDS["drift"])
    elif not is_plain and rivals[rival] >= _ASIDE_FROM:
        aside = chance.choice(WORDS["classes"][rival]["asides"])
    greeting, closing = chance.choice(WORDS["greetings"]), chance.choice(WORDS["closings"])
    body = "\n\n".join(filter(None, (greeting, f"{trouble} {aside}".strip(), closing)))
    slots = {name: chance.choice(values) for name, values in WORDS["slots"].items()}
    return {"subject": subject.format_map(slots), "body": body.format_map(slots)}
