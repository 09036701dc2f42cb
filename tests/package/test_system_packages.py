"""How ./dev installs packages, with stand-ins for apt that only write down what they are asked."""

import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "tools/system_packages.sh"
STAND_INS = r"""
as_root() { echo "$* $([[ $1 != tee ]] || cat)" >>"$LOG"; }
curl() { echo KEY; }
dpkg-query() { [[ " $INSTALLED " == *" $3 "* ]] && echo installed; }
apt-cache() { echo "$POLICY"; }
"""


@pytest.fixture
def asked_of_apt(tmp_path):
    def install_llvm(release, *, installed="curl ca-certificates", policy=""):
        (tmp_path / "os-release").write_text(release)
        (log := tmp_path / "log").touch()
        program = f'set -eu; llvm=22; source "$0"; {STAND_INS} need_llvm_packages llvm-22-dev'
        variables = {"OS_RELEASE": tmp_path / "os-release", "LOG": log}
        variables |= {"INSTALLED": installed, "POLICY": policy}
        subprocess.run(["bash", "-c", program, SCRIPT], env=variables, check=True)
        return [line.strip() for line in log.read_text().splitlines()]

    return install_llvm


@pytest.mark.parametrize("policy", ["", "llvm-22-dev:\n  Installed: (none)\n  Candidate: (none)"])
@pytest.mark.parametrize(
    "release", ["VERSION_CODENAME=jammy", "VERSION_CODENAME=vera\nUBUNTU_CODENAME=jammy"]
)
def test_a_system_without_llvm_gets_its_repository_first(asked_of_apt, release, policy):
    *_, key, source, update, install = asked_of_apt(release, policy=policy)
    assert key == "tee /usr/share/keyrings/llvm-22.asc KEY"
    assert source.endswith("llvm-22.asc] https://apt.llvm.org/jammy/ llvm-toolchain-jammy-22 main")
    assert update.startswith("apt-get update")
    assert install.endswith("llvm-22-dev")


def test_a_system_that_offers_llvm_keeps_its_sources(asked_of_apt):
    asked = asked_of_apt("ID=debian", policy="llvm-22-dev:\n  Candidate: 1:22.1.8-1")
    assert asked[-1].endswith("llvm-22-dev")
    assert not any(line.startswith("tee") for line in asked)


def test_nothing_is_done_for_what_is_installed(asked_of_apt):
    assert asked_of_apt("ID=ubuntu", installed="llvm-22-dev") == []
