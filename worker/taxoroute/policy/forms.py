"""The forms of value that several sections of a policy share."""

import re
from collections import Counter
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Discriminator, Field, Tag

MAX_NAME_LENGTH = 1024


def checked_name(name: str) -> str:
    if not name.strip():
        raise ValueError("a name is empty. Fill it in or remove it")
    if not name.isprintable() and (found := re.search(r"[\x00-\x1f\x7f-\x9f]", name)):
        raise ValueError(f"{name!r} holds the control character {found[0]!r}. Remove it")
    return name


def checked_pointer(text: str) -> str:
    if not re.fullmatch(r"(/([^~/]|~[01])*)*", text):
        raise ValueError(f"{text!r} is no JSON Pointer. Write it as /field or /field/0/inner")
    return text


def _distinct(classes: list[str]) -> list[str]:
    name, uses = Counter(classes).most_common(1)[0]
    if uses > 1:
        raise ValueError(f"{name!r} is listed twice. Give each position its own class")
    return classes


def by_form(form: type) -> Discriminator:
    """Choose a union's branch by the value's form, so that errors speak of that branch alone."""
    return Discriminator(lambda value: "[long]" if isinstance(value, form) else "[short]")


LONG, SHORT = Tag("[long]"), Tag("[short]")
WORD, NUMBER = Tag("[word]"), Tag("[number]")
UNION_TAGS = (LONG.tag, SHORT.tag, WORD.tag, NUMBER.tag)

Name = Annotated[str, Field(max_length=MAX_NAME_LENGTH), AfterValidator(checked_name)]
Pointer = Annotated[str, AfterValidator(checked_pointer)]
ClassList = Annotated[list[Name], Field(min_length=1), AfterValidator(_distinct)]
Classes = Annotated[Annotated[ClassList, LONG] | Annotated[Pointer, SHORT], by_form(list)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, use_attribute_docstrings=True
    )
