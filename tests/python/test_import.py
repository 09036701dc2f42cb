import ast
import graphlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from strideguard import _core


def test_importing_loads_no_array_library_and_no_driver():
    program = """
import sys, strideguard
print(sorted({"cupy", "numpy", "torch", "triton"} & sys.modules.keys()))
"""
    done = subprocess.run(
        [sys.executable, "-B", "-c", program],
        env={**os.environ, "LD_DEBUG": "libs"},  # It shows a search that fails, too.
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout == "[]\n"
    assert "_core" in done.stderr
    assert "libcuda" not in done.stderr
    assert "libzip" not in done.stderr


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions count too."""
    root = Path(_core.__file__).parent
    files = (Path(at, name) for at, _, names in os.walk(root, followlinks=True) for name in names)
    paths = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts): path
        for path in files
        if path.suffix == ".py"
    }
    imports = {}
    for module, path in paths.items():
        named = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                relative = "." * node.level + (node.module or "")
                base = importlib.util.resolve_name(relative, module.rpartition(".")[0])
                named |= {base, *(f"{base}.{each.name}" for each in node.names)}
        imports[module] = named & paths.keys()
    assert "strideguard._guard.source" in imports["strideguard._guard.guard"]
    graphlib.TopologicalSorter(imports).prepare()  # It raises CycleError.


def public(names):
    return {name for name in names if not name.startswith("_")}


def declared_in(scope):
    for node in scope.body:
        if isinstance(node, ast.Assign):
            yield from (target.id for target in node.targets)
        elif isinstance(node, ast.AnnAssign):
            yield node.target.id
        elif isinstance(node, ast.ClassDef | ast.FunctionDef):
            yield node.name


def test_the_stub_has_the_names_of_the_extension():
    stub = ast.parse(Path(_core.__file__).with_name("_core.pyi").read_text())
    assert public(declared_in(stub)) == public(vars(_core))
    for node in stub.body:
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
            assert public(declared_in(node)) == public(vars(getattr(_core, node.name)))
