"""Writes the first inputs for the fuzzers of PTX and of binaries: code_seeds.py CORPUS NVCC"""

import re
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
corpus, nvcc = Path(sys.argv[1]), sys.argv[2]
for reader in ("ptx", "fatbin"):
    (corpus / reader).mkdir(parents=True, exist_ok=True)

for number, source in enumerate(["ir/kernels.cu", "ir/oracle/kernels.cu"]):
    command = [nvcc, "-std=c++20", "-ptx", "-rdc=true", "-arch=sm_90", "-o", "-", TESTS / source]
    ptx = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for index, kernel in enumerate(re.findall(r"^\.\w+ \.entry .*?^}", ptx, re.S | re.M)):
        (corpus / f"ptx/seed-{number}-{index}").write_text(
            f'.version 8.0\n.file 1 "k.cu"\n{kernel}'
        )

for mode in ("none", "speed", "size"):
    for kind in ("-fatbin", "-c", "-lib"):
        command = [nvcc, kind, "-arch=compute_90", f"--compress-mode={mode}"]
        seed = corpus / f"fatbin/seed-{mode}{kind}"
        subprocess.run([*command, "-o", seed, TESTS / "launcher/fixtures/scale.cu"], check=True)
