"""The demo's simulated colleagues, and its web console, which a plain install lacks."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import NamedTuple

from taxoroute.console.settings import ConsoleSettings
from taxoroute.demo.colleagues import Colleagues
from taxoroute.demo.simulator import Simulator
from taxoroute.errors import TaxorouteError
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.live_config import LiveConfig

_EXTRA = ("authlib", "flask", "requests", "waitress")
_FIELDS = "Subject=/subject,Simulated text=/body"
_HOW_TO_GET_IT = "For the web console too: pip install 'taxoroute[console]'"


class ReviewDesk(NamedTuple):
    """Without a `link` there is no console."""

    link: str
    remark: str
    tend: Callable[[], None]
    """To be called often. It has the colleagues work, and raises if the console has died."""


@contextmanager
def review_desk(
    cluster: Cluster, simulator: Simulator, config: LiveConfig, port: int | None
) -> Iterator[ReviewDesk]:
    """Without a `port`, the colleagues work alone."""
    if port is None or not all(map(find_spec, _EXTRA)):
        with closing(Colleagues(cluster, simulator, config, None)) as alone:
            yield ReviewDesk("", "" if port is None else _HOW_TO_GET_IT, alone.work)
        return
    from taxoroute.console.server import running_console

    flags = {"host": cluster.settings.http_host, "port": str(port), "fields": _FIELDS}
    options, remark = ConsoleSettings.load(cluster.settings, flags, environ={}), ""
    with ExitStack() as stack:
        try:
            console = stack.enter_context(running_console(cluster, options))
        except TaxorouteError:
            console = stack.enter_context(running_console(cluster, replace(options, port=0)))
            remark = f"Port {port} is not free, so the console has another."
        space = console.workspace
        colleagues = stack.enter_context(
            closing(Colleagues(cluster, simulator, config, space.queues))
        )

        def tend() -> None:
            if space.threads.failure:
                raise space.threads.failure
            colleagues.work()

        yield ReviewDesk(console.link, remark, tend)
