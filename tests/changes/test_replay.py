from taxoroute.publishing.replay import NOT_ROUTED
from taxoroute.publishing.replay import replay as replay_traffic
from tests.changes.help_desk import DEPARTMENTS, RENAMED, SETTINGS, VPN_IS_DOWN, policy
from tests.support.messages import output
from tests.traffic.sources import traffic

OUTPUTS = [
    output("unsure", VPN_IS_DOWN),
    output("sure", {"Network": 0.95}),
    output("fair", {"Network": 0.65, "Printer": 0.3}),
    {"id": "bad"},
]
LABELS = [{"id": "unsure", "label": "Web"}, {"id": "sure", "label": "Network"}]


def replay(before, after, outputs=OUTPUTS, labels=()):
    return replay_traffic(before, after, SETTINGS, traffic(outputs, labels)).report


def moves(report):
    return {(move["from"], move["to"]): move["count"] for move in report["moves"]}


def test_a_higher_threshold_moves_outputs_to_triage_or_up_within_their_queue():
    report = replay(policy(), policy(thresholds=0.7), labels=LABELS)
    assert moves(report) == {("it.dept.hardware", "it.triage"): 1}
    assert (report["outputs"], report["change_node_only"], report["rejected_by_both"]) == (4, 1, 1)
    figures = [report[side]["default"] for side in ("before", "after")]
    assert [(each["coverage"], each["routed_error"]) for each in figures] == [(1, 0.5), (2 / 3, 0)]


def test_a_rename_that_keeps_its_topic_changes_nothing():
    report = replay(policy(), policy(RENAMED, routes={"Devices": "it.dept.hardware"}))
    assert report["change_queue"] == report["change_node_only"] == 0


def test_going_live_shows_what_each_queue_would_get():
    assert moves(replay(policy(shadow=True), policy())) == {
        (NOT_ROUTED, "it.dept.hardware"): 3,
        (NOT_ROUTED, "it.dead-letters"): 1,
    }


def test_two_shadow_policies_are_compared_as_if_live():
    report = replay(policy(shadow=True), policy(RENAMED, shadow=True))
    assert report["as_if_live"]
    assert moves(report) == {("it.dept.hardware", "it.dept.devices"): 3}


def test_promoting_a_shadow_model_swaps_whose_outputs_are_routed():
    def with_shadow(name):
        return policy(input={"model": "/model"}, models={name: {"shadow": True}})

    outputs = [output("t", VPN_IS_DOWN), output("t", {"OS": 0.9}, model="v2")]
    assert moves(replay(with_shadow("v2"), with_shadow("default"), outputs)) == {
        ("it.dept.hardware", NOT_ROUTED): 1,
        (NOT_ROUTED, "it.dept.software"): 1,
    }


def test_a_rejected_record_takes_all_its_outputs_to_the_dead_letters():
    outputs = [{"all": [output("a", VPN_IS_DOWN), output("b", VPN_IS_DOWN)]}]
    report = replay(policy(input={"each": "/all"}), policy(), outputs)
    assert moves(report) == {("it.dept.hardware", "it.dead-letters"): 2}


def test_figures_count_each_node_of_an_id_its_newest_label_and_no_complaint():
    outputs = [output("t", {"OS": 0.9}), output("t", VPN_IS_DOWN), output("t", VPN_IS_DOWN)]
    labels = [{"id": "t", "label": name} for name in ("OS", "Network")]
    complaint = {"id": "t", "label": "Web", "source": "complaint"}
    figures = replay(policy(), policy(), outputs, [*labels, complaint])["after"]["default"]
    assert (figures["count"], figures["accuracy"]) == (2, 0.5)


def test_a_merge_that_keeps_a_name_warns_that_labels_may_be_from_either_tree():
    merged = policy(DEPARTMENTS | {"Hardware": ["Network"]}, aliases={"Printer": "Network"})
    for sides, side in (((policy(), merged), "'before'"), ((merged, policy()), "'after'")):
        [caution] = replay_traffic(*sides, SETTINGS, traffic(OUTPUTS, LABELS)).cautions
        assert f"'Network' covers less in policy {policy().id}" in caution
        assert side in caution
    assert not replay_traffic(
        policy(), policy(RENAMED), SETTINGS, traffic(OUTPUTS, LABELS)
    ).cautions
