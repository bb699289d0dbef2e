"""What the dashboard shows, row by row."""

from deploy.grafana.queries import (
    DEPARTMENT,
    JOB,
    MODEL,
    UNLABELLED,
    WINDOW,
    Panel,
    error,
    headline,
    quantiles,
    rate,
    ratio,
    total,
)
from deploy.grafana.triage_row import TRIAGE_ROW
from deploy.grafana.tuner_row import TUNER_ROW

_RULES_NEEDED = "needs rules.yaml"
_BUDGET = "job_model_department_rank:taxoroute_budget"
_DECIDED = f"{WINDOW},{DEPARTMENT}"
_ALL_MODELS = f'{JOB},window="$window"'
_READS_ORDERS = f"taxoroute_reassignments_readable{{{JOB}}}"
_READY_ONCE = f"{total('scorer_partition_ready', by='partition')} == bool 1"

ROWS: dict[str, list[Panel]] = {
    "Is it flowing?": [
        Panel(
            "Decisions",
            "Outputs decided and committed each second. A shadow model's are among them.",
            "cps",
            {"{{model}}": rate("decisions_total", MODEL, "model")},
            width=5,
        ),
        Panel(
            "Lag",
            "Records not yet read. Only the router's lag delays tickets.",
            "short",
            {"{{stage}}": total("consumer_lag", by="stage")},
            width=5,
        ),
        Panel(
            "Routing latency",
            "From an output's timestamp to the commit of its decision.",
            "s",
            quantiles("routing_latency_seconds", 0.5, 0.99),
            width=5,
        ),
        Panel(
            "Dead letters",
            "Records that could not be routed. `taxoroute dead-letters list` shows samples.",
            "cps",
            {"{{reason}}": rate("dead_letters_total", by="reason") + " > 0"},
            "stack",
            5,
            "none",
        ),
        Panel(
            "Unrouted tickets",
            "All their answers were shadows, so they reached no topic. It should be 0. A change "
            "of share can also have both models route a ticket.",
            "short",
            {
                "{{model}}": total("unrouted", WINDOW, "model"),
                "routed twice": total("routed_twice", WINDOW),
            },
            width=4,
        ),
    ],
    "Is it right?": [
        headline(
            "Accuracy",
            "Correct among scored decisions. Triage is always correct, so read it with coverage.",
            "accuracy",
        ),
        headline("Coverage", "Decisions that reached a department.", "coverage", "no decisions"),
        headline("Routed error", "Wrong among scored decisions below the root.", "routed_error"),
        Panel(
            "Ledger scored",
            "Partitions that are ready on exactly one worker. Below 100%, figures are incomplete.",
            "percentunit",
            {"ready": f"sum({_READY_ONCE}) / max(taxoroute_ledger_partitions{{{JOB}}})"},
            "number",
            6,
            "no scorer",
        ),
        Panel(
            "Real and expected error",
            "Of all departments together, by the labels of every rank that name a class. "
            "The budgets are judged in the next row.",
            "percentunit",
            {
                "{{model}} routed": ratio("routed_error"),
                "{{model}} wrong department": ratio("department_error"),
                "{{model}} expected": ratio("expected_error"),
            },
            width=12,
        ),
        Panel(
            "Calibration error",
            "How far confidences are from the share that was right. If it rises, tune again.",
            "percentunit",
            {"{{model}}": ratio("calibration_error")},
            width=6,
            empty=UNLABELLED,
        ),
        Panel(
            "Probability on unknown classes",
            "The mean probability of an output that reaches no node, as the taxonomy lacks it.",
            "percentunit",
            {
                "{{model}}": f"{rate('unplaced_probability_total', MODEL, 'model')}"
                f" / ({rate('decisions_total', MODEL, 'model')} > 0)"
            },
            width=6,
        ),
    ],
    "Does the budget hold?": [
        Panel(
            "Verdict",
            "On every budget of every live model and override, over 24 hours and all workers. "
            "`taxoroute mistakes` gives the reasons.",
            "none",
            {"{{state}}": f"job_state:taxoroute_verdict:info{{{JOB}}}"},
            "name",
            6,
            _RULES_NEEDED,
        ),
        Panel(
            "Error against budget",
            "What the verdict rests on: each budget's error over 24 hours, by the best rank that "
            "has 100 labels. A label that names no class is a mistake.",
            "percentunit",
            {
                "{{model}} {{department}}, rank {{rank}}": f"{_BUDGET}_error:ratio{{{MODEL}}}",
                "{{model}} {{department}} budget": f"{_BUDGET}_limit:ratio{{{MODEL}}}",
            },
            width=18,
            empty=_RULES_NEEDED,
        ),
        *TUNER_ROW,
    ],
    "How deep?": [
        Panel(
            "Decisions by depth",
            "Decisions each second. Depth 0 is triage, and 1 a department as a whole.",
            "cps",
            {"depth {{depth}}": rate("decisions_total", f"{MODEL},{DEPARTMENT}", "depth")},
            "stack",
        ),
        Panel(
            "Specificity",
            "How near decisions come to their labels. It falls as thresholds rise.",
            "percentunit",
            {
                "{{model}} at a leaf": ratio("leaf_rate"),
                "{{model}} mean specificity": ratio("mean_specificity"),
                "{{model}} hierarchical recall": ratio("hierarchical_recall"),
            },
        ),
        Panel(
            "Error by depth",
            "Wrong among the scored decisions at each depth.",
            "percentunit",
            {"{{model}} depth {{depth}}": error("depth")},
            "bars",
            empty=UNLABELLED,
        ),
    ],
    "Departments": [
        Panel(
            "Decisions by department",
            "What each department was given in the window.",
            "short",
            {"{{model}} {{department}}": total("decided", _DECIDED, "model, department")},
            "bars",
        ),
        Panel(
            "Error by department",
            "Wrong among each department's scored decisions.",
            "percentunit",
            {"{{model}} {{department}}": error("department")},
            "bars",
            empty=UNLABELLED,
        ),
        Panel(
            "Complaints",
            "Labels that exist only because a ticket went wrong. They feed no ratio.",
            "short",
            {"{{model}} {{department}}": total("complaints", _DECIDED, "model, department")},
            "bars",
            empty="none",
        ),
    ],
    "Overrides": [
        Panel(
            "Decisions by override",
            "Those that each took effect on in the window. One ticket can be under three.",
            "short",
            {"{{override}}": total("override_decided", _ALL_MODELS, "override")},
            "bars",
            empty="no overrides",
        ),
        Panel(
            "Coverage by override",
            "Of each one's decisions, those that reached a department.",
            "percentunit",
            {"{{override}}": ratio("override_coverage", _ALL_MODELS, "override")},
            "bars",
            empty="no decisions",
        ),
        Panel(
            "Error by override",
            "Wrong among each one's scored decisions below the root. What `to` decides is counted "
            "here, and in no figure of a model.",
            "percentunit",
            {"{{override}}": ratio("override_routed_error", _ALL_MODELS, "override")},
            "bars",
            empty=UNLABELLED,
        ),
    ],
    "People": [
        Panel(
            "Tickets moved",
            "Reassignments delivered each second, by the department that they went to.",
            "cps",
            {"{{department}}": rate("reassignments_total", f"{JOB},{DEPARTMENT}", "department")},
            "stack",
            empty="none",
        ),
        Panel(
            "Reassignments waiting",
            "Orders not yet read. A router that cannot read their topic sees none of them.",
            "short",
            {
                "orders": f'sum(taxoroute_consumer_lag{{{JOB},stage="router"}}'
                f" and on (topic) {_READS_ORDERS})",
                "routers that cannot read them": f"sum(1 - {_READS_ORDERS})",
            },
        ),
        Panel(
            "Audit copies",
            "Copies for the audit topic each second. Any but `written` reach no labelling tool.",
            "cps",
            {"{{result}}": rate("audit_copies_total", by="result")},
            "stack",
        ),
    ],
    "Triage": TRIAGE_ROW,
    "Labels": [
        Panel(
            "Labels by state",
            "Waiting and expired labels found no decision; unknown ones name no class.",
            "short",
            {"{{state}}": total("labels", by="state")},
        ),
        Panel(
            "Labelled share",
            "Decisions that met their label. The error figures rest on these alone.",
            "percentunit",
            {"{{model}}": ratio("labelled_share")},
        ),
        Panel(
            "Label delay",
            "From a decision to its first label. It must stay well under the label horizon.",
            "s",
            quantiles("label_delay_seconds", 0.5, 0.9),
            empty=UNLABELLED,
        ),
    ],
    "Workers": [
        Panel(
            "Ready stages",
            "Workers whose stage is ready. A worker's /readyz says why one is not.",
            "short",
            {"{{stage}}": total("stage_ready", by="stage")},
            width=6,
        ),
        Panel(
            "Policies in force",
            "Workers on each policy, those that refused the newest, and those routing nothing.",
            "short",
            {
                "{{policy}}": total("policy_info", by="policy"),
                "refused the newest": total("policy_refused"),
                "in shadow": total("shadow"),
            },
            width=6,
        ),
        Panel(
            "CPU",
            "Of one core. A worker near 100% is at its limit: add workers.",
            "percentunit",
            {"{{instance}}": f"rate(process_cpu_seconds_total{{{JOB}}}[$__rate_interval])"},
            width=6,
        ),
        Panel(
            "Memory",
            "Resident memory of each worker.",
            "bytes",
            {"{{instance}}": f"process_resident_memory_bytes{{{JOB}}}"},
            width=6,
        ),
    ],
}
