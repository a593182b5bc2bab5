import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers import ROOT, TINY, flags


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings", "pictures", "text"),
    [
        ("scae", flags(TINY["scae"][1]), 4, "LIN-MATCH"),
        ("em_routing", ["--quick"], 1, "x reference"),
    ],
)
def test_a_notebook_runs_at_a_small_size(name, settings, pictures, text):
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    cell.source += f"\nSETTINGS = {settings!r}"
    NotebookClient(notebook, timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == pictures
    assert text in "".join(output.get("text", "") for output in outputs)
