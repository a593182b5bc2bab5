"""A classifier's scores and verdict, as lines for people to read."""

from collections.abc import Mapping, Sequence
from typing import Any

from scae_jax.data._own.names import some
from scae_jax.data._summary import printable

_MOST_CLASSES = 30
_NEARLY_ALL = 0.99
_BACKBONE = "set model.backbone=facebook/dinov2-small in configs/em_custom.py"
_DISTURBED = {  # What training's changes may hide. No advice asks for more of them.
    "image": "colour, direction or size",
    "signal": "a peak's place or in faint detail",
    "bands": "direction",
}


def class_lines(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Of many classes, those with the lowest recall."""
    if len(rows) > _MOST_CLASSES:
        rows = sorted((x for x in rows if x["examples"]), key=lambda x: x["recall"])[:_MOST_CLASSES]
    names = [printable(row["name"]) for row in rows]
    margin = max(map(len, [*names, "class"]))
    lines = [f"  {'class':{margin}}  examples    recall precision"]
    for name, row in zip(names, rows, strict=True):
        shares = row["recall"], row["precision"]
        recall, precision = ("-" if x is None else f"{x:.1%}" for x in shares)
        lines.append(f"  {name:{margin}}{row['examples']:10,}{recall:>10}{precision:>10}")
    return lines


def never_predicted(rows: Sequence[Mapping[str, Any]], is_balanced: bool) -> list[str]:
    missed = [row["name"] for row in rows if row["examples"] and row["precision"] is None]
    cure = "Add examples of them" + ("." if is_balanced else ", or set data.balance=1.")
    return [f"Some classes are NEVER PREDICTED: {some(missed, 8)}. {cure}"] * bool(missed)


def next_step(accuracy: float, on_training: float, example: str) -> str:
    """For a model that is not clearly above its baseline."""
    if accuracy >= _NEARLY_ALL:
        return "Few mistakes are left, so only more or harder held-out data can tell them apart."
    hidden = _DISTURBED.get(example)
    spare = f" If the classes differ in {hidden}, raise data.spared." if hidden else ""
    if on_training - accuracy > 1 - on_training:  # Most of the error is on new examples alone.
        return (
            f"It gets {on_training:.1%} of its training examples right, so add more of those, or "
            f"{_BACKBONE if example == 'image' else 'raise model.dropout'}.{spare}"
        )
    return (
        f"It gets only {on_training:.1%} of its training examples right, so check the labels with "
        f"scae-jax inspect, and then raise steps.{spare}"
    )
