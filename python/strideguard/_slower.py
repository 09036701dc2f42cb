"""The log of slower ways. strideguard leans on a few private details of Triton and PyTorch."""

import logging
from functools import cache


@cache
def note(missing: str, consequence: str) -> None:
    """Logs, once, that a detail is not as expected and what follows from that."""
    logging.getLogger("strideguard").warning("%s, so %s.", missing, consequence)
