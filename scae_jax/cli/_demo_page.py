"""The report of the shipped MNIST model on the shipped digits."""

from pathlib import Path

import numpy as np

import scae_jax
from scae_jax._files.atomic import write_text
from scae_jax._files.outputs import as_png
from scae_jax.evaluation import matched_accuracy
from scae_jax.runs._load import read_shipped
from scae_jax.runs._report_page import report_page
from scae_jax.runs._scae_model import ScaeModel
from scae_jax.tasks._images import groups_of


def write_demo(output: Path) -> None:
    model, digits = ScaeModel(read_shipped("mnist")), scae_jax.data.load("digits").test
    clusters, confidences = model._decide(model.transform(digits.images))
    summary = [
        f"{matched_accuracy(clusters, np.asarray(digits.labels)):.1%} of {len(digits):,} digits "
        "are in the cluster of their class.",
        "They come from MNIST's training set, which the model learned from without its labels.",
    ]
    print("\n".join(summary), flush=True)
    figures = model.figures(digits.images, digits.labels)
    pictures = {name: as_png(figure) for name, figure in figures.items()}
    numbers = range(len(model.centres))
    groups = groups_of(digits, [f"Cluster {n}" for n in numbers], clusters, confidences)
    write_text(
        output, report_page("Digits, without labels", summary, pictures, groups, numbers, {})
    )
    print(f"Open {output} for the clusters and pictures.")
