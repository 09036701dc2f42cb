import json
import os
import subprocess
from dataclasses import dataclass

import pytest


@dataclass
class Audit:
    status: int
    text: str
    errors: str

    @property
    def files(self):
        return json.loads(self.text)["files"]

    @property
    def skipped(self):
        return json.loads(self.text)["skipped"]

    @property
    def tensors(self):
        return self.files[0]["tensors"]

    @property
    def error_findings(self):
        return [
            (tensor["name"], finding["rule"])
            for tensor in self.tensors
            for finding in tensor["findings"]
            if finding["severity"] == "error"
        ]


@pytest.fixture
def run():
    """Runs stride-audit with any arguments."""

    def run(*arguments, stdin=b""):
        command = [os.environ["STRIDE_AUDIT"], *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, check=False)
        return Audit(done.returncode, done.stdout.decode(), done.stderr.decode())

    return run


@pytest.fixture
def audit(run, tmp_path):
    """Runs stride-audit --json on a file with these contents."""

    def audit(contents):
        path = tmp_path / "dump"
        path.write_bytes(contents)
        return run(path, "--json")

    return audit


@pytest.fixture
def rejection(audit):
    """The cause given for contents that must be unreadable."""

    def rejection(contents):
        result = audit(contents)
        assert result.status == 2
        assert result.files[0]["error"] in result.errors
        return result.files[0]["error"]

    return rejection
