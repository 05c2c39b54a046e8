"""The shape of the source, beyond the layers that import-linter holds."""

from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

SOURCE = Path(__file__).parents[1] / "src"


def test_no_module_is_in_a_circle_of_imports():
    """Imports inside functions and those for type checkers count too."""
    graph = grimp.build_graph("cuecard", "scriptling", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(list(SOURCE.rglob("*.py")))


def test_no_folder_has_over_twenty_modules():
    sizes = Counter(file.parent for file in SOURCE.rglob("*.py"))
    assert {folder: size for folder, size in sizes.items() if size > 20} == {}
