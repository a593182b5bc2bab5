"""Trains, and sends itself a signal from inside its second save."""

import os
import signal
import sys
from pathlib import Path

from experiments import train
from scae_jax.cli import run_command
from scae_jax.runs._journal import Journal

saves, start_saving = [], Journal.start_saving


def signal_before_the_last_renaming(event, arguments):
    if event == "os.rename" and Path(arguments[1]).name.isdecimal():
        saves.append(arguments[1])
        processes = dict.fromkeys([int(os.environ["TRAINER"]), os.getpid()])
        for process in processes if len(saves) == 2 else ():
            os.kill(process, signal.Signals[os.environ["SIGNAL"]])


def save_and_wait(journal, state):
    """So that the signal comes at a known step."""
    start_saving(journal, state)
    journal.finish_saving()


sys.addaudithook(signal_before_the_last_renaming)  # Also in the helper that saves among many hosts.

if __name__ == "__main__":
    os.environ.update(TRAINER=str(os.getpid()), SIGNAL=sys.argv.pop(1))
    Journal.start_saving = save_and_wait
    run_command(train.main)
