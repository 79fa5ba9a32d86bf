"""Runs one workload's sweep bundle."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from jobs import Outcome


def sweep_workload(folder: Path, name: str, database: Path, budget: float, limit: float) -> Outcome:
    with tempfile.TemporaryDirectory() as bundle:
        shutil.unpack_archive(folder / f"{name}.zip", bundle)
        runner = Path(shutil.copy(folder / "sweep", bundle))
        runner.chmod(0o755)
        process = subprocess.Popen(
            [str(runner), f"--db={database}", f"--budget={budget}", "--json"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        try:
            output, said = process.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)  # with its workers
            output, said = process.communicate()[0], "no answer in time"
    events = [json.loads(line) for line in output.splitlines() if line.endswith("}")]
    candidates = [event for event in events if event["event"] == "candidate"]
    outcome: Outcome = {
        "kernels": [event for event in events if event["event"] == "result"],
        "candidates": candidates,
    }
    if bad := [event for event in candidates if event["outcome"] not in ("ok", "unused")]:
        outcome["failure"] = "'{schedule}': {outcome}: {detail}".format(**bad[0])
    elif process.returncode != 0:
        reasons = [kernel["failure"] for kernel in outcome["kernels"]]
        outcome["failure"] = f"status {process.returncode}: {''.join(reasons) or said.strip()}"
    return outcome
