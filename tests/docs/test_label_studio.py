"""The recipe's own commands, around what Label Studio would do with their tasks."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.messages.batches import policy
from tests.support.command import run_command

PAGE = (Path(__file__).parents[2] / "docs" / "triage.md").read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("jq"), reason="the recipe needs jq")
def test_long_ids_come_back_whole_and_every_task_has_a_text(tmp_path):
    def run(start, end, text):
        [script] = re.findall(f"{start}(.*?){end}", PAGE, re.DOTALL)
        return subprocess.check_output(["bash", "-c", script], input=text, text=True)

    subjects = {2**63 - 1: {"subject": "VPN"}, "t-2": {"subject": None}, -3: {}}
    outputs = [{"id": id_, "probabilities": {"Web": 1}} | more for id_, more in subjects.items()]
    (tmp_path / "policy.json").write_text(json.dumps(policy().document))
    lines = "\n".join(map(json.dumps, outputs))
    routed = run_command("route", "-", "--policy", tmp_path / "policy.json", stdin=lines).stdout

    tasks = json.loads(run(r"taxoroute\.audit \|", r"> tasks\.json", routed))
    assert [task["data"]["text"] for task in tasks] == ["VPN", "", ""]
    answer = {"annotations": [{"result": [{"value": {"choices": ["Web"]}}]}]}
    export = json.dumps([task | answer for task in tasks])
    labels = map(json.loads, run(r"(?=jq -c '\.\[\])", r"\\\s+export\.json", export).splitlines())
    found = [(each["key"], each["value"]["id"]) for each in labels]
    assert found == [(str(id_), str(id_)) for id_ in subjects]
