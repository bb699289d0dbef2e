import pytest

from taxoroute.cli.views.preview import diff_lines, renamed_topics
from taxoroute.policy import Policy
from taxoroute.policy.counterparts import counterparts
from taxoroute.policy.differences import Difference, differences
from taxoroute.sheets.changes import describe_change
from tests.changes.help_desk import DEPARTMENTS, PLAN, RENAMED, policy


def changes(after, before=None):
    return differences(before or policy(), after, PLAN)


def of_paths(*paths, **taxonomy):
    return Policy({"taxonomy": {"root": "IT", "paths": list(paths), **taxonomy}, "thresholds": 0.6})


def test_a_renamed_department_is_known_by_its_children_and_they_have_not_moved():
    assert changes(policy(RENAMED)) == [
        Difference("renamed", "Devices", "Hardware", "Devices"),
        Difference("topic", "Devices", "it.dept.hardware", "it.dept.devices"),
    ]


def test_added_removed_and_moved_nodes_are_named():
    after = policy({"Hardware": ["Network", "Web", "Phone"], "Software": ["Database", "OS"]})
    assert changes(after) == [
        Difference("moved", "Hardware > Web", "Software", "Hardware"),
        Difference("added", "Hardware > Phone"),
        Difference("removed", "Hardware > Printer"),
        Difference("topic", "Hardware > Web", "it.dept.software", "it.dept.hardware"),
    ]


def test_a_leaf_renamed_with_an_alias_is_a_rename_in_both_directions():
    after = policy(DEPARTMENTS | {"Hardware": ["LAN", "Printer"]}, aliases={"Network": "LAN"})
    assert changes(after) == [
        Difference("renamed", "Hardware > LAN", "Network", "LAN"),
        Difference("key", "aliases.Network", None, "LAN"),
    ]
    assert changes(policy(), after)[0] == Difference(
        "renamed", "Hardware > Network", "LAN", "Network"
    )


def without_keys(found):
    return [change for change in found if change.kind != "key"]


def test_a_merge_is_no_rename_and_undoing_it_is_a_split():
    aliases = {"Network": "Equipment", "Printer": "Equipment"}
    before = policy(thresholds={"default": 0.6, "Printer": 0.9}, routes={"Printer": "printers"})
    after = policy(DEPARTMENTS | {"Hardware": ["Equipment"]}, aliases=aliases)
    parts, whole = "Hardware > Network, Hardware > Printer", "Hardware > Equipment"
    assert without_keys(changes(after, before)) == [
        Difference("merged", whole, parts, whole),
        Difference("topic", "Hardware > Printer", "printers", "it.dept.hardware"),
    ]
    assert without_keys(changes(before, after)) == [
        Difference("split", whole, whole, parts),
        Difference("threshold", "Hardware > Printer", 0.6, 0.9),
        Difference("topic", "Hardware > Printer", "it.dept.hardware", "printers"),
    ]


def test_a_leaf_that_another_absorbs_is_merged_and_its_tickets_change_topic():
    departments = DEPARTMENTS | {"Software": ["Database", "OS"]}
    assert without_keys(changes(policy(departments, aliases={"Web": "Network"}))) == [
        Difference(
            "merged",
            "Hardware > Network",
            "Hardware > Network, Software > Web",
            "Hardware > Network",
        ),
        Difference("topic", "Software > Web", "it.dept.software", "it.dept.hardware"),
    ]


def test_an_heir_that_stays_as_it_is_has_no_change_and_one_that_changes_has_its_own():
    before = policy(thresholds={"default": 0.6, "Web": 0.85}, routes={"Web": "web"})
    departments, aliases = DEPARTMENTS | {"Software": ["Database", "OS"]}, {"Web": "Software"}
    [_, topic] = without_keys(changes(policy(departments, aliases=aliases), before))
    assert topic == Difference("topic", "Software > Web", "web", "it.dept.software")
    raised = policy(departments, aliases=aliases, thresholds={"default": 0.6, "Software": 0.85})
    assert without_keys(changes(raised, before))[1:] == [
        Difference("threshold", "Software", 0.6, 0.85),
        topic,
    ]


def test_a_renamed_department_that_keeps_its_topic_is_said_to():
    after = policy(RENAMED, routes={"Devices": "it.dept.hardware"})
    assert "Devices keeps it.dept.hardware" in "".join(diff_lines(policy(), after, PLAN))
    assert "keeps" not in "".join(diff_lines(policy(), policy(RENAMED), PLAN))
    assert list(renamed_topics(policy(), after)) == []
    [note] = renamed_topics(policy(), policy(RENAMED))
    assert note.startswith("'Devices' gets a new topic")


def test_a_renamed_department_is_known_by_children_that_were_merged():
    aliases = {"Network": "Equipment", "Printer": "Equipment"}
    after = policy(RENAMED | {"Devices": ["Equipment"]}, aliases=aliases)
    assert [each.kind for each in without_keys(changes(after))] == ["merged", "renamed", "topic"]
    undone = without_keys(changes(policy(), after))
    assert [each.kind for each in undone] == ["split", "renamed", "topic"]


def test_each_node_is_kept_merged_split_removed_or_added():
    before = of_paths("A > x", "A > y", "B > old", "B > gone", "B > same")
    after = of_paths("A > xy", "A > same", "B > new", "B > extra")
    after = Policy(after.document | {"aliases": {"x": "xy", "y": "xy", "old": "new"}})
    old, new = before.tree.nodes, after.tree.nodes
    nodes = counterparts(before.names, after.names)
    assert nodes.by_key() == {"IT": "IT", "A": "A", "B": "B", "old": "new", "same": "same"}
    assert (nodes.merges, nodes.splits) == ({new["xy"]: [old["x"], old["y"]]}, {})
    assert (nodes.removed(), nodes.added()) == ([old["gone"]], [new["extra"]])
    assert nodes.heirs == nodes | {old["x"]: new["xy"], old["y"]: new["xy"]}

    undone = counterparts(after.names, before.names)
    assert (undone.merges, undone.splits) == ({}, nodes.merges)
    assert undone.links == {(now, node) for node, now in nodes.links}
    assert new["xy"] not in undone.heirs


def test_an_import_names_a_rename_and_the_loss_of_one_of_two_namesakes():
    before = of_paths("A > x", "A > Other", "B > y", "B > Other")
    after = of_paths("C > x", "C > z", "C > Other", "B > y")
    assert describe_change(before, after) == [
        "removes 1 node: 'Other'.",
        "adds 1 node: 'z'.",
        "renames 1 node: 'A' to 'C'.",
    ]


def test_a_node_with_an_id_is_followed_through_a_rename_and_a_move():
    before = of_paths({"path": "A > Old", "id": "7"}, "A > x", "B > y")
    after = of_paths("A > x", "B > y", {"path": "B > New", "id": "7"})
    assert [change.kind for change in changes(after, before)] == ["renamed", "moved", "topic"]


def test_a_second_node_of_one_name_leaves_the_first_as_it_was():
    before, after = of_paths("A > Other", "B > y"), of_paths("A > Other", "B > y", "B > Other")
    assert changes(after, before) == [Difference("added", "B > Other")]


def test_a_second_parent_in_a_graph_is_a_move():
    before, after = of_paths("A > x", "B > y"), of_paths("A > x", "B > y", "B > x", dag=True)
    assert changes(after, before) == [Difference("moved", "A > x", "A", "A, B")]


def test_thresholds_are_compared_by_node_and_by_model():
    after = policy(thresholds={"default": 0.6, "Web": 0.9}, models={"v2": {"thresholds": 0.6}})
    before = policy(models={"v2": {"thresholds": {"default": 0.6, "OS": 0.7}}})
    assert changes(after, before) == [
        Difference("threshold", "Software > Web", 0.6, 0.9),
        Difference("threshold", "Software > OS", 0.7, 0.6, "v2"),
    ]


def test_a_route_is_named_where_it_begins():
    after = policy(deeper={"Web": ["Shop", "Blog"]}, routes={"Web": "web", "Blog": "blog"})
    assert [change for change in changes(after) if change.kind == "topic"] == [
        Difference("topic", "Software > Web", "it.dept.software", "web"),
        Difference("topic", "Software > Web > Blog", None, "blog"),
    ]


def test_the_same_policy_written_another_way_has_no_changes():
    paths = [f"{parent} > {leaf}" for parent, leaves in DEPARTMENTS.items() for leaf in leaves]
    spelled_out = {"thresholds": {"default": 0.6}, "rule": "descend", "models": {"default": {}}}
    after = Policy(of_paths(*paths).document | spelled_out)
    assert changes(after) == []
    assert "only in how they are written" in list(diff_lines(policy(), after, PLAN))[1]


@pytest.mark.parametrize(
    ("keys", "line"),
    [
        ({"thresholds": 0.8}, "threshold  every node: 0.6 → 0.8"),
        ({"audit_rate": 0.02}, "changed  audit_rate: 0 → 0.02"),
        ({"input": {"model": "/model"}}, "changed  input.model: (unset) → /model"),
        ({"models": {"v2": {}}}, "changed  models.v2: (unset) → declared"),
        ({"models": {"v2": {"shadow": True}}}, "changed  models.v2.shadow: (unset) → true"),
        (
            {"reliability": {"confidence": [0.0, 1.0], "correct": [0.0, 0.9]}},
            "changed  reliability: (unset) → fitted",
        ),
    ],
)
def test_each_kind_of_key_reads_as_one_line(keys, line):
    assert list(diff_lines(policy(), policy(**keys), PLAN))[1:] == [f"  {line}"]
