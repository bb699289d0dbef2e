"""What an export holds, and what it lacks."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from taxoroute.cli.views.text import columns, indented
from taxoroute.evaluation.reports.tables import Report
from taxoroute.inquiry.export import folder as names
from taxoroute.prose import counted


def describe(manifest: Report, folder: Path) -> Iterator[str]:
    labels, complaints = manifest["labels"], manifest["complaints"]
    files = {
        names.OUTPUTS: counted(manifest["outputs"], "output"),
        names.LABELS: f"{counted(labels, 'label')} and {counted(complaints, 'complaint')}",
        names.POLICY: f"policy {manifest['policy']}, which is in force",
    }
    if orphans := manifest["labels_without_outputs"]:
        files[names.LABELS_WITHOUT_OUTPUTS] = counted(orphans, "label")
    parquet = manifest["format"] == "parquet"
    files = {names.in_format(name, parquet=parquet): holds for name, holds in files.items()}
    yield f"Exported the decisions from {manifest['since']} to {manifest['until']}"
    yield from indented(columns((str(folder / name), holds) for name, holds in files.items()))
    if expired := manifest["expired"]:
        yield f"Left out {counted(expired, 'output')} whose source record had expired."
    else:
        yield "No source record had expired."
    if labels:
        outputs, truths, policy = (shlex.quote(str(folder / name)) for name in list(files)[:3])
        yield f"To measure it: taxoroute evaluate {outputs} --labels {truths} --policy {policy}"
