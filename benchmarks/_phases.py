"""Runs `experiments.train`, and writes the seconds that its main thread spent in each phase.

It samples that thread's stack, and imports nothing of ours first, so it can time any checkout.
"""

import collections
import json
import re
import runpy
import sys
import threading
import time
from pathlib import Path
from types import FrameType

SOLVING = "solving"
# The first that matches a "file:function" anywhere in the stack is the phase.
PHASES = {
    SOLVING: r"_wholes/solving\.py:__call__",
    "importing": r"importlib\._bootstrap",
    "compiling": r"jax/_src/.*:(compile|trace_to_jaxpr\w*|lower_jaxpr_to_module)$",
    "baselines": r"scae_jax/evaluation/_(\w*baselines|remembered)\.py",
    "saving": r":(start|finish)_saving",
    "waiting": r"runs/_background\.py",  # For what another thread began beside the steps.
    "report": r":write_report",
    "scoring": r"scae_jax/.*:(monitor|report)$",
    "data": r"scae_jax/.*:(source_for|examples)$",
    "steps": r":train_from",
    "other": "",
}
_INTERVAL = 0.02


def _phase(frame: FrameType | None) -> str:
    places = []
    while frame:
        places.append(f"{frame.f_code.co_filename}:{frame.f_code.co_name}")
        frame = frame.f_back
    stack = "\n".join(places)
    return next(name for name, pattern in PHASES.items() if re.search(pattern, stack, re.MULTILINE))


def _sample(thread: int, seconds: dict[str, float]) -> None:
    before = time.perf_counter()
    while True:
        time.sleep(_INTERVAL)
        phase, now = _phase(sys._current_frames().get(thread)), time.perf_counter()
        seconds[phase], before = seconds[phase] + now - before, now


if __name__ == "__main__":
    output, spent = Path(sys.argv.pop(1)), collections.defaultdict[str, float](float)
    threading.Thread(target=_sample, args=(threading.get_ident(), spent), daemon=True).start()
    try:
        runpy.run_module("experiments.train", run_name="__main__")
    finally:
        output.write_text(json.dumps(dict(spent)))
