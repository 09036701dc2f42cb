"""Runs clang-tidy on C++ and CUDA sources: tidy.py CLANG_TIDY BUILD_FOLDER SOURCE...

clang-tidy cannot read nvcc's command lines, and some sources belong to no target of a given build.
So each source is checked with the build's include paths and definitions, under clang's own flags.
Sources that the build compiles in one batch are checked in that batch. A batch or source that has
passed is checked again only when a file that it reads has changed.
"""

import hashlib
import importlib.metadata
import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Commands = dict[Path, list[str]]


def read_commands(build: Path) -> Commands:
    """Each source's compiler arguments, with nvcc's option files spliced in."""
    commands: Commands = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        for index, word in enumerate(words[:-1]):
            if word == "--options-file":
                words += shlex.split(Path(entry["directory"], words[index + 1]).read_text())
        commands[Path(entry["file"]).resolve()] = words
    return commands


def preprocessor_flags(words: list[str]) -> list[str]:
    flags = []
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word == "-isystem" or word.startswith("-isystem="):
            flags += ["-isystem", word.partition("=")[2] or following]
        elif word.startswith(("-I", "-D")):
            flags.append(word)
    return flags


def find_toolkit(commands: Commands) -> Path | None:
    compilers = (Path(word) for words in commands.values() for word in words[:2])
    return next((path.resolve().parents[1] for path in compilers if path.name == "nvcc"), None)


def is_for_pythons_torch(source: Path) -> bool:
    """Extensions are built with the PyTorch of this Python, and not with Debian's."""
    return source.parent.name.endswith(("extension", "extensions"))


def flags_for(source: Path, commands: Commands, toolkit: Path | None) -> list[str] | None:
    """None for a source that cannot be parsed without the CUDA Toolkit, if that is absent."""
    if source in commands:
        flags = preprocessor_flags(commands[source])
    elif toolkit is None and (source.suffix == ".cu" or "cuda" in source.parts[-2] + source.name):
        return None
    else:
        folders = [*Path.cwd().glob("*/include"), *Path.cwd().glob("*/src")]
        folders += Path.cwd().glob("validator/*/include")
        flags = [f"-I{folder}" for folder in folders]
    if is_for_pythons_torch(source):
        torch = importlib.metadata.distribution("torch").locate_file("torch/include")
        flags += ["-isystem", str(torch), "-isystem", sysconfig.get_path("include")]
    if source.suffix != ".cu" or toolkit is None:
        return [*flags, "-xc++"]
    flags += ["-isystem", str(toolkit / "include" / "cccl")]
    return [*flags, "-xcuda", "--cuda-host-only", f"--cuda-path={toolkit}"]


def batches_of(commands: Commands) -> dict[Path, Path]:
    """For each source that is compiled in a batch, the generated file that includes it."""
    return {
        Path(name).resolve(): batch
        for batch in commands
        if batch.name.startswith("unity_")
        for name in re.findall(r'#include "(.+)"', batch.read_text())
    }


def fingerprint(command: list[str], depfile: Path) -> str:
    """A digest of the command, and of the size and age of each file that its last run read."""
    read = shlex.split(depfile.read_text().replace("\\\n", "").partition(": ")[2])
    files = [each for each in map(Path, [".clang-tidy", *read]) if each.exists()]
    state = [(str(each), each.stat().st_size, each.stat().st_mtime_ns) for each in files]
    return hashlib.sha256(repr((command, state)).encode()).hexdigest()


def main(clang_tidy: str, build: str, *names: str) -> int:
    commands = read_commands(Path(build))
    toolkit = find_toolkit(commands)
    cache = Path(build, "tidy").resolve()
    cache.mkdir(exist_ok=True)

    def passes(source: Path) -> bool:
        flags = flags_for(source, commands, toolkit)
        if flags is None:
            print(f"{source}: skipped, since there is no CUDA Toolkit")
            return True
        stamp = cache / hashlib.sha256(bytes(source)).hexdigest()
        depfile = stamp.with_suffix(".d")
        command = [clang_tidy, "--quiet", "--config-file=.clang-tidy", str(source), "--"]
        command += ["-std=c++20", f"-Wp,-MD,{depfile}", *flags]
        if stamp.exists() and stamp.read_text() == fingerprint(command, depfile):
            return True
        stamp.unlink(missing_ok=True)
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            stamp.write_text(fingerprint(command, depfile))
        else:
            print(done.stdout, done.stderr, sep="", flush=True)
        return done.returncode == 0

    batches = batches_of(commands)
    sources = {batches.get(path, path) for path in (Path(name).resolve() for name in names)}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, sorted(sources)))
    print(f"clang-tidy: {results.count(False)} of {len(results)} batches and sources have findings")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
