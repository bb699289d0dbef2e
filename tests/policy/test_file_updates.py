import copy
import resource
import signal
from pathlib import Path

import pytest

from taxoroute.errors import PolicyError
from taxoroute.policy.file_updates import update_policy_file
from taxoroute.policy.yaml_text import read_yaml

TEXT = """\
# Ours
taxonomy:
    root: IT # triage
    edges:
        IT: [A, B] # the departments
        # Hardware
        A: [007, 1.10, 1.1, True, 'x y']

        # Software
        B:
          - u # old
          - v # new

# Agreed in May
thresholds:
    default: 0.60
    u: 0.9 # costly

# One in fifty
audit_rate: 0.02

# shadow: true
"""


@pytest.fixture
def edited(tmp_path):
    def edited(change, text=TEXT):
        path = tmp_path / "policy.yaml"
        path.write_text(text)
        before = read_yaml(text)
        change(after := copy.deepcopy(before))
        update_policy_file(path, before, after)
        assert read_yaml(path.read_text()) == after
        return path.read_text()

    return edited


@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        (lambda p: p["thresholds"].update(u=0.8), "u: 0.9", "u: 0.8"),
        (lambda p: p["thresholds"].update(v=0.8), "costly\n", "costly\n    v: 0.8\n"),
        (lambda p: p["thresholds"].pop("u"), "    u: 0.9 # costly\n", ""),
        (lambda p: p.update(thresholds=0.5), "\n    default: 0.60\n    u: 0.9 # costly", " 0.5"),
        (lambda p: p.update(rule="climb"), "0.02\n", "0.02\nrule: climb\n"),
        (lambda p: p.pop("audit_rate"), "\n# One in fifty\naudit_rate: 0.02\n", ""),
        (lambda p: p["taxonomy"]["edges"]["B"].pop(0), "          - u # old\n", ""),
        (lambda p: p["taxonomy"]["edges"]["B"].pop(), "          - v # new\n", ""),
        (lambda p: p["taxonomy"]["edges"]["IT"].reverse(), "[A, B]", "[B, A]"),
    ],
)
def test_only_the_lines_of_what_changed_differ(edited, change, old, new):
    assert edited(change) == TEXT.replace(old, new)


def test_a_value_with_an_anchor_changes_in_one_place_only(edited):
    text = "# Ours\nthresholds: &own {default: 0.6}\nmodels:\n  v2: {thresholds: *own} # same\n"
    written = edited(lambda policy: policy["thresholds"].update(default=0.7), text)
    assert written.startswith("# Ours\n")
    assert written.endswith("# same\n")


def test_comments_above_the_start_of_the_document_stay(edited):
    text = f"# Licence\n---\n{TEXT}"
    assert edited(lambda p: p.update(audit_rate=0.5), text) == text.replace("0.02", "0.5")


def test_the_example_policy_keeps_every_comment(edited):
    text = (Path(__file__).parents[2] / "config" / "policy.yaml").read_text()
    written = edited(lambda policy: policy["thresholds"].update(default=0.7), text)
    assert written == text.replace("default: 0.6", "default: 0.7")


def test_a_link_and_the_permissions_stay(tmp_path):
    real, link = tmp_path / "real.yaml", tmp_path / "link.yaml"
    real.write_text(TEXT)
    real.chmod(0o640)
    link.symlink_to(real)
    update_policy_file(link, read_yaml(TEXT), read_yaml(TEXT) | {"audit_rate": 0.5})
    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == (TEXT.replace("0.02", "0.5"), 0o640)


def test_a_write_that_fails_half_way_leaves_the_file_as_it_was(tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text(TEXT)
    longer = read_yaml(TEXT) | {"out_of_scope": ["x" * 1000] * 20}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(PolicyError, match="cannot write the policy: File too large"):
            update_policy_file(path, read_yaml(TEXT), longer)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(path.name, TEXT)]
