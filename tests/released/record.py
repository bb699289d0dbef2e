"""Record the surface of the code at hand as a release's: `make record-release`."""

import sys
import tempfile
from pathlib import Path

from taxoroute.version import VERSION
from tests.released.commands import commands, variables
from tests.released.installation import observe
from tests.released.python_names import python_names
from tests.released.schemas import chart_values, policy_keys
from tests.released.surface import releases, save
from tests.support.broker import Broker
from tests.support.system import System


def main():
    release = VERSION
    if release in releases():
        sys.exit(f"{release} is already recorded. Raise the version in pyproject.toml first.")
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder) / "kafka") as broker,
        System(broker.bootstrap, folder) as system,
    ):
        parts = observe(system)
    for read in (python_names, commands, variables, policy_keys, chart_values):
        parts[read.__name__] = read()
    for part, subjects in parts.items():
        save(release, part, subjects)
        print(f"{release}: recorded {len(subjects)} entries of {part}")


if __name__ == "__main__":
    main()
