"""The figures of the reports. Each takes NumPy arrays, and returns a Matplotlib `Figure`."""

from scae_jax.plots._classifiers import bars, confusion, curves
from scae_jax.plots._contact_sheet import contact_sheet
from scae_jax.plots._images import pose_entries, reconstructions, templates
from scae_jax.plots._learning import learning_curves
from scae_jax.plots._presences import embedding, presence_by_class
from scae_jax.plots._routing import vote_distances
from scae_jax.plots._scenes import scenes
from scae_jax.plots._segmentations import segmentations

__all__ = [
    "bars",
    "confusion",
    "contact_sheet",
    "curves",
    "embedding",
    "learning_curves",
    "pose_entries",
    "presence_by_class",
    "reconstructions",
    "scenes",
    "segmentations",
    "templates",
    "vote_distances",
]
