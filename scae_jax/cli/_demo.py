"""Clusters 1,000 digits with the MNIST model that ships in the package, and draws what it sees.

It needs no download and no training.
"""

from scae_jax._files.atomic import write_text
from scae_jax._files.outputs import as_png
from scae_jax.cli._command import make_parser, output_file


def main(arguments: list[str]) -> None:
    parser = make_parser("scae_jax demo", __doc__)
    parser.add_argument("--output", default="runs/demo.html", help="the page to write")
    output = output_file(parser.parse_args(arguments).output, replaces="demo")

    # Imported late, so that --help answers at once.
    import numpy as np

    from scae_jax import data
    from scae_jax.evaluation import matched_accuracy
    from scae_jax.runs._load import read_shipped
    from scae_jax.runs._report_page import report_page
    from scae_jax.runs._scae_model import ScaeModel
    from scae_jax.tasks import Report
    from scae_jax.tasks._images import groups_of

    model, digits = ScaeModel(read_shipped("mnist")), data.load("digits").test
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
    report = Report({}, summary, groups=groups)
    write_text(output, report_page("Digits, without labels", report, pictures, numbers, {}, {}))
    print(f"Open {output} for the clusters and pictures.")
