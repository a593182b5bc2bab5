"""Kills a run at random moments, and prints where each kill found it.

Every start is a fork of this process, which has imported everything but has never used a device.
"""

import collections
import importlib
import json
import os
import random
import select
import signal
import sys
import time

from experiments import train
from scae_jax.runs import _training
from scae_jax.runs._folder import RunFolder
from scae_jax.runs._journal import Journal
from scae_jax.training._checkpoints import Checkpoints

PHASES = {
    "starting": (_training, "make_task"),
    "restoring": (Checkpoints, "restore_latest"),
    "opening the log": (Journal, "__init__"),
    "training": (Journal, "advance"),
    "saving": (Checkpoints, "save"),
    "reporting": (RunFolder, "write_report"),
}
# Each kill comes up to so many seconds after its phase begins.
LONGEST_WAIT = {"starting": 0.5, "restoring": 0.1, "opening the log": 0.01, "training": 0.3}
LONGEST_WAIT |= {"saving": 0.02, "reporting": 0.3}


def announce(phase, pipe):
    owner, name = PHASES[phase]
    function = getattr(owner, name)

    def announced(*arguments, **options):
        os.write(pipe, f"+{phase}\n".encode())
        result = function(*arguments, **options)
        os.write(pipe, f"-{phase}\n".encode())
        return result

    setattr(owner, name, announced)


def run(arguments, phases=(), wait=0.0):
    """Kills it `wait` seconds into the first of `phases`. Returns the phases cut short."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        for phase in PHASES:
            announce(phase, writer)
        os._exit(train.main(arguments))
    os.close(writer)
    heard, deadline = "", None
    while deadline is None or time.monotonic() < deadline:
        if select.select([reader], [], [], deadline and max(0, deadline - time.monotonic()))[0]:
            if not (news := os.read(reader, 2**16).decode()):
                break
            heard += news
        if deadline is None and any(f"+{phase}\n" in heard for phase in phases):
            deadline = time.monotonic() + wait
    else:
        os.kill(child, signal.SIGKILL)
    with os.fdopen(reader) as rest:
        heard += rest.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL), status
    cut = [phase for phase in PHASES if heard.count(f"+{phase}\n") > heard.count(f"-{phase}\n")]
    return (cut or ["elsewhere"]) if status else []


if __name__ == "__main__":
    kills, *arguments = sys.argv[1:]
    for late in "orbax.checkpoint", "tensorboardX", "scae_jax.plots":
        importlib.import_module(late)
    generator, landed, count = random.Random(0), collections.Counter(), 0
    while count < int(kills):
        early = [*list(PHASES)[:3], *["training", "saving", "saving"] * 2]
        phase = "reporting" if count >= 0.96 * int(kills) else generator.choice(early)
        cut = run(arguments, [phase, "reporting"], generator.uniform(0, LONGEST_WAIT[phase]))
        assert cut, f"The run ended after {count} kills."
        landed.update(cut)
        count += 1
    run(arguments)
    print(json.dumps(landed))
