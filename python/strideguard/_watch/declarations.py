"""The guard that declares what --provoke has seen a function handle."""

import keyword
import re

from .journal import KernelRecord

_RESERVED = ("policy", "max_copy_bytes", "waive")


def guard_for(record: KernelRecord) -> str | None:
    """An argument that has to be contiguous is left out. A container gets what suits all in it."""
    if not record.handled:
        return None
    merged: dict[str, tuple[list[str], bool]] = {}
    for name, (layouts, is_aligned) in record.handled.items():
        parameter = re.split(r"[.\[]", name)[0]
        known, was_aligned = merged.get(parameter, (layouts, False))
        merged[parameter] = ([each for each in known if each in layouts], is_aligned or was_aligned)
    parts = ['policy="copy"']
    for parameter, (layouts, is_aligned) in merged.items():
        is_name = parameter.isidentifier() and not keyword.iskeyword(parameter)
        if layouts and is_name and parameter not in _RESERVED:
            keys = (
                ", align=16" + ", pitch_align=16" * (layouts[0] != "strided") if is_aligned else ""
            )
            parts.append(f'{parameter}=sg.tensor(layout="{layouts[0]}"{keys})')
    return f"@sg.guard({', '.join(parts)})"
