"""The table in docs/reference/onnx.md is the registry's. Run this file to write it again."""

import collections
from pathlib import Path

from armrt.frontends.onnx.operators import entries

PAGE = Path(__file__).parents[3] / "docs/reference/onnx.md"
HEADER = "| Operators | Notes |\n|---|---|\n"


def current_page():
    """Operators share a row if they come from one module and have one note."""
    rows = collections.defaultdict(list)
    for name, entry in sorted(entries().items()):
        rows[entry.translate.__module__, entry.note].append(f"`{name}`")
    table = [f"| {' '.join(names)} | {note} |\n" for (_, note), names in sorted(rows.items())]
    return PAGE.read_text().partition(HEADER)[0] + HEADER + "".join(table)


def test_the_table_is_current():
    assert PAGE.read_text() == current_page(), "run: python tests/frontends/onnx/test_onnx_operator_table.py"


if __name__ == "__main__":
    PAGE.write_text(current_page())
