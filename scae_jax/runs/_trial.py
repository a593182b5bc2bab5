"""Chooses between an accelerator's kernels and `xla`, by trying both on the run at hand."""

import contextlib
import dataclasses
import gc
import logging
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from scae_jax import InputError
from scae_jax.kernels.dispatch import why_not
from scae_jax.runs._signals import on_signals, stop
from scae_jax.runs._trial_memory import Choice, Memory
from scae_jax.runs._trial_steps import Steps, disagreement
from scae_jax.tasks import Task
from scae_jax.training import Devices
from scae_jax.training import _hosts as hosts
from scae_jax.training._trainer import initial_state

_logger = logging.getLogger(__name__)

_KERNELS = {"gpu": "gpu", "tpu": "tpu"}  # By platform.
_LEAST_GAIN = 1.02  # Less is within the noise of the timing.


def choose_implementation(task: Task[Any]) -> tuple[Task[Any], str]:
    """The task to train, and why it has the implementation that it has.

    Every host of its devices calls this. Each tries the kernels alone, so that one that fails
    leaves no other waiting in a collective, and the kernels are taken only if they won on all.
    """
    if task.config.implementation != "auto":
        return task, "it was named"
    devices = task.devices
    if not (kernels := _KERNELS.get(devices.platform)):
        return task, f"it is the default on a {devices.platform}"
    with on_signals(stop):  # Dying would leave the note of a crash.
        choice = _Trial(task, kernels).choice()
    if devices.hosts > 1:
        choices = [Choice(**sent) for sent in hosts.gather_json(dataclasses.asdict(choice))]
        host = next((i for i, c in enumerate(choices) if c.implementation != kernels), 0)
        choice = Choice(choices[host].implementation, f"on host {host}, {choices[host].reason}")
    _logger.info("Chose the %s implementation: %s.", choice.implementation, choice.reason)
    return _with_implementation(task, choice.implementation, devices), choice.reason


def _with_implementation(task: Task[Any], name: str, devices: Devices) -> Task[Any]:
    """The same task on the data that it has already loaded."""
    config = dataclasses.replace(task.config, implementation=name)
    return type(task)(config, task.source if task.dataset is None else task.dataset, devices)


class _Trial:
    def __init__(self, task: Task[Any], kernels: str) -> None:
        self._task, self._kernels, self._devices = task, kernels, task.devices.local()
        self._batch = task.devices.local_batch_size(task.config.batch_size)
        self._memory = Memory(task, kernels, self._batch)

    def choice(self) -> Choice:
        if problem := why_not(self._kernels):
            return Choice("xla", f"the {self._kernels} kernels cannot be used: {problem}")
        memory = self._memory
        with memory.exclusive():
            if known := memory.read():
                reason = f"{known.reason} (remembered; delete {memory.path} to try again)"
                return dataclasses.replace(known, reason=reason)
            _logger.info(
                "Trying the %s kernels against xla, once for these sizes on this machine. "
                "Name an implementation to skip this.",
                self._kernels,
            )
            try:
                choice = self._compare()
            except _FailedError as failure:
                # Not remembered: a library may be installed, or memory freed, by the next start.
                return Choice("xla", str(failure))
            finally:
                gc.collect()  # The trial's trainers hold copies of the data on the devices.
            memory.write(choice)
            return choice

    def _compare(self) -> Choice:
        params = jax.device_get(initial_state(self._task, self._task.config).params)
        with self._attempt(self._kernels):
            steps = self._steps(self._kernels, self._batch)
            found, seconds = steps.outcome(params), steps.seconds_per_step(params)

        batch, reference = self._largest_that_fits(params)
        if batch < self._batch:
            with self._attempt(self._kernels):
                found = self._steps(self._kernels, batch).outcome(params)
        if problem := disagreement(found, reference, params, self._task.config.precision):
            return Choice("xla", f"the {self._kernels} kernels disagree with xla, as {problem}")
        agree = f"the {self._kernels} kernels agree with xla"
        if batch < self._batch:
            return Choice(self._kernels, f"{agree} on a batch of {batch}, and xla fits no more")
        rival = reference.seconds_per_step(params)
        return Choice(
            self._kernels if rival > seconds * _LEAST_GAIN else "xla",
            f"{agree}, and a step takes {seconds * 1e3:,.2f} ms against its {rival * 1e3:,.2f} ms",
        )

    def _largest_that_fits(self, params: Any) -> tuple[int, Steps]:
        batch = self._batch
        while True:
            try:
                steps = self._steps("xla", batch)
                steps.outcome(params)
                return batch, steps
            except Exception as error:
                if batch == 1 or "RESOURCE_EXHAUSTED" not in str(error):
                    raise _FailedError(f"xla gave nothing to check by ({_brief(error)})") from error
                batch = max(1, batch // 4)

    def _steps(self, name: str, batch: int) -> Steps:
        return Steps(_with_implementation(self._task, name, self._devices), batch)

    @contextlib.contextmanager
    def _attempt(self, name: str) -> Iterator[None]:
        """Leaves a note meanwhile, which stays if the kernels kill or poison the process."""
        try:
            self._memory.write(Choice("xla", f"the last trial of the {name} kernels never ended"))
            yield
        except KeyboardInterrupt:
            self._memory.forget()
            raise
        except Exception as error:  # Compilers and drivers fail in any way.
            reason = f"the {name} kernels failed ({_brief(error)})"
            if not _still_work(self._devices):
                self._memory.write(Choice("xla", reason))
                raise InputError(
                    f"In a trial, {reason}, and this process can no longer use the device. "
                    "Start it again, and it will use xla."
                ) from error
            self._memory.forget()
            raise _FailedError(reason) from error
        self._memory.forget()


class _FailedError(Exception):
    """One side of a trial could not run."""


def _still_work(devices: Devices) -> bool:
    """After an illegal address, a GPU refuses all work until the process ends."""
    try:
        jax.device_get(devices.map(lambda x: x + 1)(devices.replicate(np.int32(0))))
    except Exception:
        return False
    return True


def _brief(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
