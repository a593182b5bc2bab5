"""The fields that say how to read users' own data, and the notes of one reading."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from scae_jax import InputError
from scae_jax.data._layouts import Example, parse_shape
from scae_jax.data._preparation import Preparation
from scae_jax.data._ranges import parse_range
from scae_jax.settings import Between, Count, CountOrZero, Settings

NONE = "none"  # In a field that names a column: there is no such column, whatever it looks like.
PATH_FIELDS = "path", "labels", "manifest", "annotations"
_FOR_IMAGES = "image_size", "full_size", "stream", "channels", "invert", "value_range"
_MOST_NAMED = 5


class CustomDataConfig(Settings):
    path: str = ""  # Your own images, which are read in place of a named data set.
    # What each example is. All but images keep their size, and each channel is standardised.
    example: Example = "image"
    # A .npy of labels for the images of another, a table of labels for a folder, or a scene's map.
    labels: str = ""
    # A manifest, as inspect writes it. It alone then says which images are read, and as what.
    manifest: str = ""
    # Boxes or masks that score multi_object.py: arrays, COCO or YOLO. Empty looks at `path`.
    annotations: str = ""
    # Images are scaled to a square of this side. 0 follows the data.
    image_size: Annotated[int, Between(0, 8000)] = 0
    longest_side: Count = 64  # Without `image_size`, larger images are scaled down to this.
    full_size: bool = False  # No image is scaled. Smaller ones are padded to the largest.
    # Leaves images in their files, and decodes each batch anew. Each is cropped to `image_size`.
    stream: bool = False
    patch: Annotated[int, Between(1, 255)] = 9  # The side of the patch around a pixel of a scene.
    # `apart` tests on patches that overlap none of training's, and `pixels` on random ones.
    scene_split: Literal["apart", "pixels"] = "apart"
    channels: CountOrZero = 0  # 0 follows the data: files are read in colour if any has some.
    # Whether to use negatives. Auto inverts dark ink on light paper.
    invert: Literal["auto", "yes", "no"] = "no"
    skip_corrupt: bool = False  # Leaves out unreadable images, which otherwise stop the run.
    # The share of each class that is held out, if the data has no test set.
    test_share: Annotated[float, Between(0, 0.9)] = 0.1
    # Only files that match are read. Patterns are as in .gitignore, with commas between.
    include: str = ""
    exclude: str = ""  # Files that match these patterns are left out.
    # What each level of folders means, as in "split/class/group". Empty follows the data.
    layout: str = ""
    # Whether a table's first row holds headings. Empty follows the data.
    headings: Literal["", "yes", "no"] = ""
    # Where the images are: a heading, a column's number from 1, or an array's name. In a table of
    # signals or features it lists columns, as in "age,3..62".
    image_column: str = ""
    label_column: str = ""  # Likewise for labels. "none" says that there are none.
    split_column: str = ""  # Likewise for what says train, validation or test.
    # Likewise for the object, patient or writer, whose images stay in one split.
    group_column: str = ""
    label_separator: str = ""  # What stands between several labels in one cell.
    # Labels that mean "no label", with commas between. Empty takes the customary ones, such as -1
    # and 255, and "none" makes classes of those.
    no_label: str = ""
    # An array's axes, as in "NCHW", or the size of a flat row's image, as in "20x30".
    shape: str = ""
    value_range: str = ""  # The values of black and white, as in "0..4095". Empty follows the data.
    # Values that mean "not measured" in signals, bands and features, with commas between.
    no_data: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_shape(self.shape)
        parse_range(self.value_range)
        if self.full_size and self.image_size:
            raise InputError("full_size keeps every image's size. Leave image_size out.")
        if self.stream and not self.image_size:
            raise InputError("stream needs an image_size, such as 256.")
        for field in _FOR_IMAGES if self.example != "image" else ():
            if getattr(self, field) not in (getattr(CustomDataConfig, field), "auto"):
                raise InputError(f"{field} is for images, and example is {self.example}.")


@dataclasses.dataclass(frozen=True)
class Note:
    """Something that was understood, changed or left out in reading."""

    text: str
    is_warning: bool = False

    def __str__(self) -> str:
        return "Warning: " * self.is_warning + self.text


@dataclasses.dataclass(frozen=True)
class Reading:
    config: CustomDataConfig
    needs_labels: bool = True  # Else only the images are sought, and nothing about them is refused.
    prefix: str = "data."  # Before a field's name, where this user sets it.
    is_counted: bool = False  # Whether an array's first axis is known to count its images.
    model: Preparation | None = None  # One that is known, and is not to be fitted.
    notes: list[Note] = dataclasses.field(default_factory=list)

    @property
    def example(self) -> Example:
        return (self.model or self.config).example

    def field(self, name: str, value: object = None) -> str:
        return self.prefix + name + ("" if value is None else f"={value}")

    def say(self, text: str) -> None:
        self.notes.extend({Note(text)} - set(self.notes))

    def warn(self, text: str) -> None:
        self.notes.append(Note(text, is_warning=True))

    def ambiguous(self, doubt: str, readings: Iterable[tuple[str, object, str]]) -> InputError:
        """Each reading is a field, its value, and what that means."""
        lines = (f"\n  {self.field(name, value)} {meaning}" for name, value, meaning in readings)
        return InputError(f"{doubt} Say which is meant:{''.join(lines)}")

    def refuse_fields(self, kind: str, *fields: str) -> None:
        for field in fields:
            if getattr(self.config, field):
                raise InputError(f"{self.field(field)} means nothing for {kind}. Leave it out.")

    def settle(self, problems: Mapping[int, str], total: int, *, final: bool = True) -> None:
        """Stops at images that cannot be used; or, if they are to be skipped, counts them."""
        listed = "".join(f"\n  {problem}" for problem in list(problems.values())[:_MOST_NAMED])
        listed += f"\n  and {len(problems) - _MOST_NAMED:,} more" * (len(problems) > _MOST_NAMED)
        if len(problems) == total:
            raise InputError(f"No image can be used:{listed}")
        if problems and not self.config.skip_corrupt:
            raise InputError(
                "Some images cannot be used. Mend or remove them, or skip them with "
                f"{self.field('skip_corrupt')}:{listed}"
            )
        if problems and final:
            self.warn(f"Skipped {len(problems):,} of {total:,} images:{listed}")
