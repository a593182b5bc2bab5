// What both kernels of the template mixture share.

constexpr int PIXELS = HEIGHT * WIDTH;
constexpr bool TIED = PLANES == CHANNELS;  // If not, the last plane is alpha.
constexpr int GROUPS = TIED ? CHANNELS : 1;  // Sets of mixing weights.
enum Common { PRECISION, GAIN, BACKGROUND, BACKGROUND_LOGIT = BACKGROUND + CHANNELS };

DEVICE int group_of(int channel) { return TIED ? channel : 0; }

struct Pixel {
  float x, y, values[CHANNELS];

  DEVICE Pixel(const Refs& refs, int example, int index) {
    x = refs.x(index % WIDTH), y = refs.y(index / WIDTH);
    UNROLLED(c, CHANNELS) values[c] = refs.image(example, index / WIDTH, index % WIDTH, c);
  }
};

// One Gaussian of a pixel's mixture.
struct Component {
  float mean[CHANNELS], logit[GROUPS];

  DEVICE float joint(const Pixel& pixel, int c, float precision) const {
    const float error = pixel.values[c] - mean[c];
    return fmaf(-0.5f * precision * error, error, logit[group_of(c)]);
  }
};

DEVICE Component background(const Refs& refs) {
  Component component;
  UNROLLED(c, CHANNELS) component.mean[c] = refs.common(BACKGROUND + c);
  UNROLLED(g, GROUPS) component.logit[g] = refs.common(BACKGROUND_LOGIT + g);
  return component;
}

// The planes at one point of a template, and their slopes there.
struct Sample {
  float value[PLANES], across[PLANES], down[PLANES];
};

struct Part {
  int index;
  float to_template[6], log_presence, color[CHANNELS];

  DEVICE Part(const Refs& refs, int example, int part) : index(part) {
    UNROLLED(k, 6) to_template[k] = refs.to_template(example, part, k);
    UNROLLED(c, CHANNELS) color[c] = refs.color(example, part, c);
    log_presence = refs.log_presence(example, part);
  }
  DEVICE float column(float x, float y) const { return fmaf(to_template[1], y, to_template[0] * x) + to_template[2]; }
  DEVICE float row(float x, float y) const { return fmaf(to_template[4], y, to_template[3] * x) + to_template[5]; }

  DEVICE Sample sample(const Refs& refs, const Pixel& pixel) const {
    const float u = column(pixel.x, pixel.y), v = row(pixel.x, pixel.y);
    Sample sample = {};
    if (u >= -1 && u < COLUMNS && v >= -1 && v < ROWS) {
      const int left = floorf(u), top = floorf(v);
      UNROLLED(p, PLANES) {
        const auto at = [&](int i, int j) {
          return i >= 0 && i < ROWS && j >= 0 && j < COLUMNS ? refs.planes(index, i, j, p) : 0.f;
        };
        const float upper_slope = at(top, left + 1) - at(top, left);
        const float lower_slope = at(top + 1, left + 1) - at(top + 1, left);
        const float upper = fmaf(u - left, upper_slope, at(top, left));
        sample.down[p] = fmaf(u - left, lower_slope, at(top + 1, left)) - upper;
        sample.across[p] = fmaf(v - top, lower_slope - upper_slope, upper_slope);
        sample.value[p] = fmaf(v - top, sample.down[p], upper);
      }
    } else if (u != u || v != v) {
      UNROLLED(p, PLANES) sample.value[p] = u + v;  // A NaN must not pass for "outside".
    }
    return sample;
  }

  DEVICE Component component(const Sample& sample, float gain) const {
    Component component;
    UNROLLED(c, CHANNELS) component.mean[c] = color[c] * sample.value[c];
    UNROLLED(g, GROUPS)
      component.logit[g] = TIED ? fmaf(gain, component.mean[g], log_presence) : sample.value[PLANES - 1] + log_presence;
    return component;
  }
};
