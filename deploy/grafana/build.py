"""Write taxoroute.json with Grafana's SDK: python -m deploy.grafana.build"""

from itertools import count
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import bargauge, common, prometheus, stat, timeseries
from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as looks
from grafana_foundation_sdk.models import dashboard as models

from deploy.grafana.panels import ROWS
from deploy.grafana.queries import JOB, Panel

FILE = Path(__file__).with_name("taxoroute.json")

_SOURCE = looks.DataSourceRef(type_val="prometheus", uid="${datasource}")
_POLICIES = f"group by (policy) (taxoroute_policy_info{{{JOB}}}%s)"


def dashboard_json() -> str:
    dashboard = (
        build.Dashboard("taxoroute")
        .uid("taxoroute")
        .tags(["taxoroute"])
        .description("Whether routing is flowing, and whether it is right.")
        .time("now-6h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(
            build.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(_variable("job", "taxoroute_build_info"))
        .with_variable(_any_of(_variable("model", f"taxoroute_decided{{{JOB}}}")))
        .with_variable(_any_of(_variable("department", f"taxoroute_decided{{{JOB}}}")))
        .with_variable(
            build.CustomVariable("window")
            .label("Window")
            .values("1h,24h,all")
            .current(models.VariableOption(text="24h", value="24h"))
        )
        .annotation(
            build.AnnotationQuery()
            .name("Policy changes")
            .datasource(_SOURCE)
            .enable(True)
            .icon_color("purple")
            # The step grows with the time range, and a shorter offset would miss changes.
            .expr(f"{_POLICIES % ''} unless {_POLICIES % ' offset $__interval'}")
            .step("1m")
            .title_format("Policy {{policy}}")
        )
    )
    ids = count(1)
    for title, panels in ROWS.items():
        dashboard.with_row(build.Row(title).id(next(ids)))
        for panel in panels:
            dashboard.with_panel(_panel(panel).id(next(ids)))
    return JSONEncoder(sort_keys=True, indent=1).encode(dashboard.build()) + "\n"


def _variable(label: str, series: str) -> build.QueryVariable:
    return (
        build.QueryVariable(label)
        .label(label.capitalize())
        .datasource(_SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def _any_of(variable: build.QueryVariable) -> build.QueryVariable:
    everything = models.VariableOption(text="All", value="$__all")
    return variable.multi(True).include_all(True).all_value(".*").current(everything)


def _panel(panel: Panel) -> Any:
    is_instant = panel.look in ("number", "name", "bars")
    built = (
        _look(panel)
        .title(panel.title)
        .description(panel.description)
        .datasource(_SOURCE)
        .unit(panel.unit)
        .min(0)
        .no_value(panel.empty)
        .span(panel.width)
        .height(4 if panel.look == "number" else 8)
    )
    for ref_id, (legend, promql) in zip(ascii_uppercase, panel.queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(ref_id).expr(promql).legend_format(legend)
        built.with_target(query.instant() if is_instant else query.range())
    return built


def _look(panel: Panel) -> Any:
    if panel.look in ("number", "name", "bars"):
        latest = common.ReduceDataOptions().calcs(["lastNotNull"])
        plain = build.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("blue")
        if panel.look == "number":
            return stat.Panel().reduce_options(latest).color_scheme(plain).decimals(1)
        if panel.look == "name":
            named = stat.Panel().text_mode(looks.BigValueTextMode.NAME)
            return named.reduce_options(latest).color_scheme(plain)
        bars = bargauge.Panel().orientation(looks.VizOrientation.HORIZONTAL)
        return bars.reduce_options(latest).color_scheme(plain)
    lines = timeseries.Panel().legend(common.VizLegendOptions().show_legend(True))
    if panel.look == "stack":
        lines.fill_opacity(40).stacking(common.StackingConfig().mode(looks.StackingMode.NORMAL))
    return lines


if __name__ == "__main__":
    FILE.write_text(dashboard_json())
