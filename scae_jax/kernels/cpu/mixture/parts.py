"""Which tiles of an image a part touches, and its bilinear samples there.

The work on a tile is one long chain of dependent instructions. So it is cut into short loops over
a *run* of tiles, in which the processor overlaps one tile with the next.
"""

from collections.abc import Iterator

from scae_jax.kernels.cpu.native import functions as fn
from scae_jax.kernels.cpu.native.call import Refs
from scae_jax.kernels.cpu.native.language import (
    LANES,
    Array,
    Span,
    Value,
    Variable,
    constant,
    convert,
    loop,
    where,
)

RUN = 32
VALUE, SLOPE_X, SLOPE_Y = range(3)  # What `refs.samples` holds of each plane.
_X, _Y, _INSIDE = range(3)  # What `refs.places` holds: where in its cell a pixel lies, if in one.

Run = tuple[Value, Value]  # Where it starts among the tiles that a part touches, and its length.


class Part:
    """One part of one image."""

    def __init__(self, refs: Refs, example: Value, index: Value) -> None:
        self._refs = refs
        _, self._rows, self._columns, self.planes, _ = refs.cells.shape
        self._cells = refs.cells.at(index)
        self._map = [[refs.to_template[example, index, i, j] for j in range(3)] for i in range(2)]
        self.color = [refs.color[example, index, c] for c in range(refs.color.shape[-1])]
        self.tied = self.planes == len(self.color)  # If not, the last plane is alpha.
        self.log_presence = refs.log_presence[example, index]
        # A NaN pose covers no tile, and must still show in the result.
        poison = fn.total(entry * 0.0 for row in self._map for entry in row)
        self.presence = fn.exp(self.log_presence) + poison

    def _locate(self, x: Value, y: Value) -> list[Value]:
        """The column and row. Cell 0 lies before the template's first pixel."""
        return [a * x + (b * y + (offset + 1.0)) for a, b, offset in self._map]

    def runs(self, d_presence: Variable | None = None) -> Iterator[Run]:
        """Samples the tiles that the part may touch, and adds it to the others' black weight.

        A backward pass gives `d_presence`, for the gradient through that, and also gets slopes.
        """
        refs, count = self._refs, Variable(constant(0, "i64"))
        for first in loop(0, refs.boxes.shape[1], LANES):
            x, y, half_width, half_height = (refs.boxes[i, Span(first)] for i in range(4))
            column, row = (
                abs(centre - size / 2) < abs(a) * half_width + abs(b) * half_height + size / 2
                for centre, size, (a, b, _) in zip(
                    self._locate(x, y), (self._columns, self._rows), self._map, strict=True
                )
            )
            tiles, touched = Span(first), column & row
            refs.black_weight[tiles] += where(touched, 0.0, self.presence)
            if d_presence is not None:
                d_presence += where(touched, 0.0, refs.d_black_weight[tiles])
            bits = fn.lane_bits(touched)
            for i in range(LANES):  # A list, because a branch would be unpredictable.
                refs.covered[count] = first + i
                count += (bits >> i) & 1
        for first in loop(0, count, RUN):
            run = first, fn.minimum(count - first, RUN)
            self._find_cells(run)
            self._interpolate(run, slopes=d_presence is not None)
            yield run

    def tiles(self, run: Run) -> Iterator[tuple[Value, Value]]:
        """Each one's slot in the scratch arrays, and its index in the image."""
        first, length = run
        for slot in loop(length):
            yield slot, self._refs.covered[first + slot]

    def _find_cells(self, run: Run) -> None:
        refs = self._refs
        for slot, tile in self.tiles(run):
            column, row = self._locate(refs.x[tile, :], refs.y[tile, :])
            inside = (column > 0.0) & (column < self._columns) & (row > 0.0) & (row < self._rows)
            # Pixels outside read the corner of cell 0, which is zero.
            left, refs.places[slot, _X, :] = fn.split_cell(where(inside, column, 0.0))
            top, refs.places[slot, _Y, :] = fn.split_cell(where(inside, row, 0.0))
            refs.places[slot, _INSIDE, :] = where(inside, constant(1.0), 0.0)
            start = (top * self._columns + left) * (4 * self.planes)
            refs.cell_starts[slot, :] = convert("fptosi", start, "i32")

    def _quads(self, cells: Array, slot: Value) -> list[list[Array]]:
        """For each plane, each pixel's four coefficients."""
        starts = [cells.reshape(-1).at(self._refs.cell_starts[slot, i]) for i in range(LANES)]
        return [[x.reshape(self.planes, 4).at(p) for x in starts] for p in range(self.planes)]

    def _interpolate(self, run: Run, slopes: bool) -> None:
        refs = self._refs
        for slot, _ in self.tiles(run):
            x, y = refs.places[slot, _X, :], refs.places[slot, _Y, :]
            for plane, quads in enumerate(self._quads(self._cells, slot)):
                corner, across, down, twist = fn.gather_quads(quads)
                slope_y = down + twist * x
                refs.samples[slot, plane, VALUE, :] = corner + across * x + slope_y * y
                if slopes:
                    refs.samples[slot, plane, SLOPE_X, :] = across + twist * y
                    refs.samples[slot, plane, SLOPE_Y, :] = slope_y

    def values(self, slot: Value) -> list[Value]:
        return [self._refs.samples[slot, plane, VALUE, :] for plane in range(self.planes)]

    def component(self, values: list[Value]) -> tuple[list[Value], list[Value]]:
        """The mean of each channel, and the logit of each set of mixing weights."""
        means = [color * value for color, value in zip(self.color, values, strict=False)]
        if self.tied:
            return means, [mean * self._refs.logit_gain[0] + self.log_presence for mean in means]
        return means, [values[-1] + self.log_presence]

    def undo_sampling(self, run: Run, d_cells: Array, d_map: list[list[Variable]]) -> None:
        """Adds to these gradients, given those of the samples in place of their values."""
        refs = self._refs
        for slot, tile in self.tiles(run):
            x, y, inside = (refs.places[slot, i, :] for i in (_X, _Y, _INSIDE))
            d_values = [d_value * inside for d_value in self.values(slot)]
            for d_row, axis in zip(d_map, (SLOPE_X, SLOPE_Y), strict=True):
                slopes = [refs.samples[slot, plane, axis, :] for plane in range(self.planes)]
                d_position = fn.dot(d_values, slopes)
                d_row[0] += d_position * refs.x[tile, :]
                d_row[1] += d_position * refs.y[tile, :]
                d_row[2] += d_position
            for d, quads in zip(d_values, self._quads(d_cells, slot), strict=True):
                fn.scatter_add_quads(quads, [d, d * x, d * y, d * x * y])
