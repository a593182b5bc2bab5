"""A run's whole life: training, its folder, its report, and the model that it leaves."""

from scae_jax.runs._load import load
from scae_jax.runs._run import Run, Summary, evaluate, open_run, summarize
from scae_jax.runs._signals import Stopped
from scae_jax.runs._training import train

__all__ = ["Run", "Stopped", "Summary", "evaluate", "load", "open_run", "summarize", "train"]
