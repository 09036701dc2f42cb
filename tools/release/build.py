"""Builds a release for x86-64 Linux: build.py FOLDER DIST

It writes one wheel and an archive of stride-audit to DIST, and works in FOLDER. Every compiler and
library comes from conda-forge (toolchain.txt), so the result does not depend on this machine:

- The sysroot is that of glibc 2.28, which PyTorch's own wheels ask for.
- GCC 12 is the oldest that destroys a half-built temporary when an exception leaves it. An
  extension may still link the wheel's static libraries with GCC 11, and each build checks that.
- conda-forge's LLVM needs a newer C++ library than most systems have, so that one is linked in.
- CUDA 12.8 is the oldest toolkit that knows Blackwell. Its runtime suits drivers for 12 and 13.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

HERE = Path(__file__).parent
PROJECT = HERE.parents[1]
PLATFORM = "manylinux_2_28_x86_64"
LIBSTDCXX = "libstdcxx-devel_linux-64=15"
OLDEST_LIBSTDCXX = "libstdcxx-devel_linux-64=11"

# The conda-forge packages whose code ends up in a release, so that it carries their licences.
BUNDLED = (
    "bzip2",
    "cli11",
    "cuda-cudart-static_linux-64",
    "libarchive",
    "libdeflate",
    "libhwy",
    "liblzma",
    "libzip",
    "libzlib",
    "llvmdev",
    "lz4-c",
    "nlohmann_json",
    "openssl",
    "zstd",
)


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def install(prefix: Path, packages: str) -> None:
    """Makes a conda environment, unless it was made from the same list before."""
    wanted = prefix.with_suffix(".txt")
    if wanted.exists() and wanted.read_text() == packages:
        return
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        sys.exit("A release is built with conda-forge's compilers. Install micromamba or conda.")
    shutil.rmtree(prefix, ignore_errors=True)
    names = [line for line in packages.splitlines() if line and not line.startswith("#")]
    run(conda, "create", "-qy", "-p", prefix, "--override-channels", "-c", "conda-forge", *names)
    wanted.write_text(packages)


def collect_licenses(toolchain: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    records = [json.loads(path.read_bytes()) for path in toolchain.glob("conda-meta/*.json")]
    unpacked = {record["name"]: Path(record["extracted_package_dir"]) for record in records}
    for name in BUNDLED:
        shutil.copytree(unpacked[name] / "info/licenses", folder / name)
    shutil.copytree(toolchain / "share/licenses/libstdc++", folder / "libstdc++")
    [nanobind] = toolchain.glob("lib/python3.12/site-packages/nanobind-*.dist-info/licenses")
    shutil.copytree(nanobind, folder / "nanobind")


def build_wheel(folder: Path, licenses: Path, dist: Path) -> Path:
    python, unrepaired = folder / "toolchain/bin/python", folder / "unrepaired"
    shutil.rmtree(unrepaired, ignore_errors=True)
    run(
        *(python, "-m", "pip", "wheel", "--verbose", "--no-deps", "--no-build-isolation"),
        f"--wheel-dir={unrepaired}",
        f"-Cbuild-dir={folder / 'objects'}",
        f"-Ccmake.toolchain-file={HERE / 'toolchain.cmake'}",
        f"-Ccmake.define.STRIDEGUARD_LICENSES={licenses}",
        PROJECT,
    )
    # auditwheel copies in the shared libraries, and fails if a symbol needs a newer system.
    repair = ("repair", "--only-plat", f"--plat={PLATFORM}", f"--wheel-dir={dist}")
    run(python, "-m", "auditwheel", *repair, *unrepaired.iterdir())
    [wheel] = dist.glob("strideguard-*.whl")
    run(python, "-m", "abi3audit", "--strict", wheel)
    return wheel


def symbols(folder: Path, pattern: str, which: str) -> set[str]:
    archives = [str(each) for each in folder.glob(pattern)]
    if not archives:
        sys.exit(f"{folder} has no {pattern}.")
    command = ("x86_64-conda-linux-gnu-nm", "--just-symbols", "--quiet", which, *archives)
    return set(subprocess.check_output(command, text=True).split())


def check_static_libraries(unpacked: Path, folder: Path) -> None:
    """Fails if they call a function that the oldest C++ library lacks."""
    newest, oldest = (
        symbols(folder / name, "lib/gcc/*/*/libstdc++.a", "--defined-only")
        for name in ("libstdcxx", "oldest_libstdcxx")
    )
    ours = "strideguard/lib/*.a"
    needed = symbols(unpacked, ours, "--undefined-only") - symbols(unpacked, ours, "--defined-only")
    if missing := needed & (newest - oldest):
        sys.exit(f"The wheel's libraries need what {OLDEST_LIBSTDCXX} lacks: {sorted(missing)}")


def pack_audit(unpacked: Path, version: str, folder: Path, dist: Path) -> None:
    """The wheel's stride-audit with its libraries and licences, for machines without Python."""
    root = folder / f"stride-audit-{version}-linux-x86_64"
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(unpacked / "strideguard/bin", root / "bin")
    shutil.copytree(unpacked / "strideguard.libs", root / "lib")
    shutil.copytree(unpacked / f"strideguard-{version}.dist-info/licenses", root / "licenses")
    program = root / "bin/stride-audit"
    program.chmod(0o755)
    run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", program)
    with tarfile.open(dist / f"{root.name}.tar.gz", "w:gz") as archive:
        archive.add(root, root.name)


def main(folder: Path, dist: Path) -> None:
    toolchain = folder / "toolchain"
    folder.mkdir(parents=True, exist_ok=True)
    install(toolchain, (HERE / "toolchain.txt").read_text())
    install(folder / "libstdcxx", LIBSTDCXX)
    install(folder / "oldest_libstdcxx", OLDEST_LIBSTDCXX)
    (toolchain / "include/iconv.h").unlink(missing_ok=True)  # GNU libiconv's would hide glibc's.
    os.environ["STRIDEGUARD_RELEASE"] = str(folder)
    os.environ["PATH"] = f"{toolchain / 'bin'}{os.pathsep}{os.environ['PATH']}"
    for chosen_by_user in ("CUDAARCHS", "STRIDEGUARD_CUDA"):
        os.environ.pop(chosen_by_user, None)
    requirements = PROJECT / "requirements/release.txt"
    run(toolchain / "bin/python", "-m", "pip", "install", "--quiet", "-r", requirements)

    collect_licenses(toolchain, folder / "licenses")
    for earlier in [*dist.glob("strideguard-*.whl"), *dist.glob("stride-audit-*.tar.gz")]:
        earlier.unlink()
    wheel, unpacked = build_wheel(folder, folder / "licenses", dist), folder / "unpacked"
    shutil.rmtree(unpacked, ignore_errors=True)
    shutil.unpack_archive(wheel, unpacked, "zip")
    check_static_libraries(unpacked, folder)
    pack_audit(unpacked, wheel.name.split("-")[1], folder, dist)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
