"""Trains, and sends itself a signal from inside its second save."""

import os
import signal
import sys

from experiments import train
from experiments._command import run_command
from scae_jax.training import _orbax

if __name__ == "__main__":
    number, save, saves = signal.Signals[sys.argv.pop(1)], _orbax.save, []

    def save_and_signal(path, *arguments, **options):
        save(path, *arguments, **options)
        saves.append(path)
        if len(saves) == 2:
            if number == signal.SIGKILL:  # Leaves the save half written.
                next(file for file in path.rglob("*") if file.is_file()).unlink()
            os.kill(os.getpid(), number)

    _orbax.save = save_and_signal
    run_command(train.main)
