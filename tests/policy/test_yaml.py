"""The quick YAML parser, against the thorough one that stands behind it."""

from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxoroute.errors import PolicyError
from taxoroute.policy import yaml_text
from taxoroute.policy.document import parse_document
from taxoroute.policy.yaml_text import read_yaml, write_yaml

VALUES = [
    *("007", "1.10", "No", "on", "true", "~", "null", "0o17", "1_000", "1e3", ".5", "-.inf", "''"),
    *("'1'", '"\\u00e9"', "!!str 1", "!!int '1'", "! 1", "!own 1", "2025-03-01", "1:30", "é 😀"),
    *("[:x]", "[a:b]", "[?x]", "[a?]", "{a:}", "{a:1}", "{a}", "[a: 1]", "[a, ]", "[[[1]]]", ""),
    *("&x 1", "[&x a, *x]", "[&x a, &x b, *x]", "*none", "{<<: {a: 1}}", "{a: 1, a: 2}", "[a"),
    *("|\n      a\n      b", ">-\n      a\n      b", "a\n      b", "a # b", "a#b", "{[a]: 1}"),
    *("a\u2028      b", "a\n\ufeffb: 1"),
]
LETTERS = st.characters(exclude_categories=["Cc", "Cs"]) | st.sampled_from("\u2028\ufeff:?#- ")


def outcome(text):
    try:
        return repr(read_yaml(text))
    except PolicyError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore::ruamel.yaml.error.ReusedAnchorWarning")
@pytest.mark.parametrize("value", VALUES)
def test_both_parsers_read_a_value_alike_as_a_name_and_as_a_setting(value):
    text = f"taxonomy:\n  edges:\n    IT: {value}\n---\nthresholds:\n  default: {value}\n"
    texts = [text, *text.split("---\n"), text.replace("\n", "\r\n").split("---")[0]]
    with mock.patch.object(yaml_text, "_compose", lambda yaml, text: yaml.compose(text)):
        expected = list(map(outcome, texts))
    assert list(map(outcome, texts)) == expected


@settings(max_examples=200)
@given(st.lists(st.text(LETTERS, min_size=1, max_size=4), min_size=1, max_size=4))
def test_any_names_come_back_as_they_were_written(names):
    document = {"taxonomy": {"root": names[0], "edges": {names[0]: names}}}
    assert read_yaml(write_yaml(document)) == document


def test_a_file_that_asks_for_yaml_1_1_gets_its_booleans():
    assert read_yaml("shadow: yes") == {"shadow": "yes"}
    assert read_yaml("%YAML 1.1\n---\nshadow: yes") == {"shadow": True}


def test_endless_nesting_is_refused_and_overflows_no_stack():
    with pytest.raises(PolicyError, match="nested too deeply"):
        parse_document(b"[" * 100_000 + b"]" * 100_000, read_yaml)
