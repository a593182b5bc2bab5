import os
from pathlib import Path
from unittest import mock

import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers import ROOT, TINY, flags

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
AS_COLAB_STARTS = """
import importlib.metadata, sys, matplotlib.pyplot, numpy, pandas, PIL.Image, requests
assert (sys.version_info[:2], numpy.__version__) == ((3, 13), "2.1.3")
assert importlib.metadata.version("jax") == "0.7.2"
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings", "pictures", "text"),
    [
        ("scae", flags(TINY["whole_scae"][1]), 5, "LIN-MATCH"),
        ("em_routing", ["--quick", "--routing", "self"], 2, "x reference"),
    ],
)
def test_a_notebook_runs_at_a_small_size(name, settings, pictures, text):
    """`SCAE_KERNEL` names another Jupyter kernel, in which the notebook installs this checkout."""
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    cell.source += f"\nSETTINGS = {settings!r}"
    if kernel := os.environ.get("SCAE_KERNEL", ""):
        Path("checkout").symlink_to(ROOT)
        notebook.cells.insert(0, nbformat.v4.new_code_cell(AS_COLAB_STARTS))
    NotebookClient(notebook, timeout=900, kernel_name=kernel).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == pictures
    assert text in "".join(output.get("text", "") for output in outputs)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_with_small_outputs(path):
    cells = nbformat.read(path, as_version=4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert "error" not in [output.output_type for output in outputs]
    assert path.stat().st_size < 250_000


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_finds_what_to_install_or_says_that_it_cannot(path, monkeypatch):
    def installed():
        with (
            mock.patch("importlib.util.find_spec", return_value=None),
            mock.patch("subprocess.run", return_value=mock.Mock(returncode=0)) as pip,
        ):
            exec(cell.source, {})
        return pip.call_args.args[0][-1].partition(" @ ")[2]

    cells, here = nbformat.read(path, as_version=4).cells, Path.cwd()
    (cell,) = (cell for cell in cells if "install" in cell.metadata.get("tags", ()))
    with pytest.raises(SystemExit, match="Set SOURCE"):
        installed()
    (wheel := here / "scae_jax-1-py3-none-any.whl").touch()
    assert installed() == wheel.as_uri()
    (here / "clone/scae_jax").mkdir(parents=True)
    assert installed() == (here / "clone").as_uri()
    monkeypatch.chdir(path.parent)
    assert installed() == ROOT.as_uri()
