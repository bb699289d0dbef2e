"""YAML in which names stay text: a class written 007, 1.10 or true is just that."""

import io
import re
from contextlib import suppress
from itertools import count
from typing import Any

import yaml as libyaml
from ruamel.yaml import YAML, ScalarNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.representer import SafeRepresenter

from taxoroute.errors import PolicyError
from taxoroute.policy.document import Document, without_repeats

_NAME_KEYS = {"root", "edges", "paths", "names", "routes", "aliases", "out_of_scope", "classes"}
_TYPED_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in ("bool", "int", "float", "null")}
# Aliases can make a small file expand without end.
_MOST_VALUES = 2_000_000
_READ_OTHERWISE = re.compile("%YAML|[\x85\u2028\u2029\ufeff]")  # By libyaml, which is YAML 1.1.
_ENDS_A_FLOW_SCALAR = re.compile(r"\?|^:|:$")  # In YAML 1.1, between [ and ].
_LINE_BREAK = re.compile("[\x85\u2028\u2029]")  # Only in YAML 1.1, so it must be escaped.
_PLAIN, _QUOTED = "plain", "quoted"  # Stand for a tag until a value's type is needed.
_TEXT_TAG = "tag:yaml.org,2002:str"
_YAML_1_1: Any = libyaml.resolver.Resolver()


class _Composer(libyaml.composer.Composer, libyaml.CBaseLoader):
    """libyaml's own composer would overflow the stack on a text that is nested deeply."""

    def __init__(self, text: str) -> None:
        libyaml.CBaseLoader.__init__(self, text)
        libyaml.composer.Composer.__init__(self)

    def resolve(self, kind: type, value: str | None, implicit: Any) -> str:
        return _PLAIN if value is not None and implicit[0] else _QUOTED


class _Representer(SafeRepresenter):
    """Writes what YAML 1.1 reads alike, since a script may edit a policy through PyYAML."""

    def text(self, text: str) -> Any:
        is_text = _YAML_1_1.resolve(libyaml.ScalarNode, text, (True, False)) == _TEXT_TAG
        is_plain = is_text and not _ENDS_A_FLOW_SCALAR.search(text)
        style = '"' if _LINE_BREAK.search(text) else None if is_plain else "'"
        return self.represent_scalar(_TEXT_TAG, text, style=style)

    def number(self, number: float) -> Any:
        node = self.represent_float(number)
        node.value = re.sub(r"^(-?\d)e", r"\1.0e", node.value)
        return node


_Representer.add_representer(str, _Representer.text)
_Representer.add_representer(float, _Representer.number)


def read_yaml(text: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    counter = count()

    def build(node: Any, keys: tuple[str, ...], holds_names: bool) -> Any:
        if next(counter) > _MOST_VALUES:
            raise PolicyError(f"the policy has over {_MOST_VALUES:,} values. Shorten it")
        if node.id == "sequence":
            return [build(item, keys, holds_names) for item in node.value]
        if node.id == "mapping":
            pairs = [((*keys, _key(key)), value) for key, value in node.value]
            return without_repeats(
                [(at[-1], build(value, at, holds_names or _holds_names(at))) for at, value in pairs]
            )
        is_text = holds_names or _is_text_of_an_override(keys, node.value)
        return node.value if is_text and node.value else _scalar(yaml, node.tag, node.value)

    try:
        root = _compose(yaml, text)
        return None if root is None else build(root, (), False)
    except MarkedYAMLError as error:
        raise PolicyError(
            f"line {error.problem_mark.line + 1}: not valid YAML ({error.problem}). "
            "Use plain spaces, not tabs or no-break spaces, "
            "and put names with any of : # , [ ] in quotes"
        ) from None
    except YAMLError as error:
        raise PolicyError(f"not valid YAML: {' '.join(str(error).split())}") from None


def write_yaml(document: Document) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda data: True
    yaml.width = 100
    stream = io.StringIO()
    yaml.dump(document, stream)
    return stream.getvalue()


def _compose(yaml: YAML, text: str) -> Any:
    """libyaml is ten times as fast, but refuses a few forms of YAML 1.2."""
    if not _READ_OTHERWISE.search(text):
        with suppress(libyaml.YAMLError):
            return _Composer(text).get_single_node()
    return yaml.compose(text)


def _scalar(yaml: YAML, tag: str, text: str) -> Any:
    if tag == _PLAIN:
        tag = str(yaml.resolver.resolve(ScalarNode, text, (True, False)))
    return yaml.constructor.construct_object(ScalarNode(tag, text)) if tag in _TYPED_TAGS else text


def _key(node: Any) -> str:
    if not isinstance(node.value, str):
        raise PolicyError(f"line {node.start_mark.line + 1}: a key must be text. Put it in quotes")
    return node.value


def _is_text_of_an_override(keys: tuple[str, ...], text: str) -> bool:
    """A value in `when` has a type, but one such as the postcode 01067 is meant as text."""
    match keys:
        case (
            ("overrides", "name") | ("overrides", "routes", _) | ("overrides", "when", _, "prefix")
        ):
            return True
        case ("overrides", "to" | "topic"):
            return text not in ("null", "Null", "NULL", "~")
        case ("overrides", "when", _) | ("overrides", "when", _, "not"):
            return bool(re.fullmatch(r"0\d+|\+\d+|0[xo]\w+|[\d_]*_[\d_]*", text))
    return False


def _holds_names(keys: tuple[str, ...]) -> bool:
    if keys[:1] == ("models",):
        keys = keys[2:]
    if keys[:1] == ("calibration",):  # Its `out_of_scope` is true or false.
        return keys[1:2] in (("classes",), ("leaves",))
    # Thresholds are keyed by the owner's names, which may well be "root" or "names".
    return keys[:1] != ("thresholds",) and not _NAME_KEYS.isdisjoint(keys[:2])
