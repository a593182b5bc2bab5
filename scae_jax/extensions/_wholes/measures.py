"""The numbers by which a foreground is found and described. A stored model keeps its own."""

from scae_jax.settings import Count, NonNegative, Positive, Settings

Two = tuple[Positive, Positive]
Three = tuple[Positive, Positive, Positive]


class Measures(Settings):
    detail: Positive = 1.6  # Images are shrunk to this many times the canvas's side.
    rim: Count = 2  # The pixels at each side that are taken for background at first.
    flatness: Positive = 0.01  # The penalty on a slope in the background.
    colour_noise: Two = (1e-4, 0.02)  # A colour's least variance: plainly, and as a share.
    # The steepness and the middle of the step to ink: first on the contrast, then on the ink.
    ink_steps: tuple[float, float, float, float] = (4.0, 0.3, 10.0, 0.5)
    fade: Positive = 1.5  # The window against clutter is multiplied by this, and cut off at 1.
    strokes: Two = (0.7, 2.5)  # The blurs of a stroke and of its surround.
    sharpening: NonNegative = 0.3  # The share of its surround that the ink loses.
    body: Three = (3.2, 0.5, 8.0)  # The blur, level and steepness that find a body's inside.
    headroom: Positive = 1.1  # The ink is divided by so many times its usual strength.
    novelty: Two = (3.0, 0.3)  # The mask's least distance from the rim: in deviations; as a share.
    edge: NonNegative = 0.4  # The share of the usual strength from which an edge counts.
    mass: Positive = 1.0  # The power of strokes whose moments propose the pose. Bodies use edges.
    sizes: Two = (0.06, 0.6)  # The foreground's least deviation, and that on the canvas.
    colour_power: NonNegative = 4.0  # The power of the ink that weighs the foreground's colour.
    margin: Two = (0.8, 0.97)  # The blur and the level that hide the image's border.
    directions: Count = 8  # The bins of the edges' histograms, and the power that narrows each.
    edge_blurs: tuple[NonNegative, ...] = (0.0, 1.2)  # The blurs at which the outline is read.
    evening: NonNegative = 1.0  # The share of the mean edge that joins the contrast around each.
    outline: Three = (8, 0.8, 0.1)  # Its grid's side and reach, and the deviation at each place.
    textures: Three = (3, 0.6, 0.09)  # The same, for the grid on each part.
    flanks: Three = (6, 0.75, 0.14)  # The same, for the flanks of the ink.
    rises: tuple[NonNegative, Count] = (0.7, 16)  # The blur at which those are read; their bins.
    grain: Three = (4, 0.6, 0.2)  # The same, for the grain.
    grain_blurs: tuple[NonNegative, ...] = (0.0, 0.7, 1.4, 2.8, 5.6)  # Its bands lie between these.
    tints: Two = (0.15, 0.1)  # The deviation at which a part's tint is read; the least brightness.
    components: tuple[Count, Count, Count] = (80, 64, 4)  # Of each cue, the shape and each colour.
    temperature: Positive = 4.0  # Divides the log-likelihoods, which are too sure.
    least_presence: Positive = 0.01  # The least sum of the presences, so that a cluster is left.
    found: Two = (0.5, 0.4)  # The least presence of a detected object; the level of its mask.


class SceneMeasures(Settings):
    size: NonNegative = 0.0  # The longer side of a large object, in pixels. 0 learns it.
    plain: Two = (0.008, 0.3)  # A background is of one colour if, within this, such a share has it.
    lines: Count = 8  # Otherwise, it is followed in so many directions.
    likeness: Positive = 0.985  # The least cosine between the colours of a one-coloured object.
    gap: NonNegative = 0.08  # Foreground hangs together across twice this share of the size.
    widest: Count = 26  # Larger objects are sought in fewer pixels.
    sprites: Count = 800  # The most typical objects that are kept.
    rank: Count = 64  # The search reads so many of their principal components.
    reach: Positive = 0.4  # How far from a seed it looks, as a share of the size.
    # A sprite bends towards so many of the next best; the cost of that; and the cost of a warp.
    bending: Three = (24, 0.1, 1.0)
    price: Positive = 0.09  # What an object must explain, as a share of a usual one's ink.
    overlap: NonNegative = 0.1  # The cost of ink that two objects share.
    hidden: NonNegative = 0.05  # The cost of ink that lies behind another colour.
    starts: Count = 4  # A heap of a few objects is taken apart from so many sides.
    claims: Three = (0.7, 0.1, 0.02)  # A claim's blur; the blur, by size, and level of its limit.
