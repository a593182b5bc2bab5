// A block takes one part of one example, or its background, through all the pixels.
//
// A template's gradient is gathered, not scattered: threads leave each pixel's share in shared
// memory, and then each template pixel adds up those that sampled it. So nothing is atomic, and
// results do not depend on scheduling.

constexpr int CHUNK = least(PIXELS, most(1, 4096 / PLANES));  // Pixels in shared memory at once.
constexpr int COMMON = BACKGROUND_LOGIT + GROUPS;

struct ComponentGradient {
  float d_mean[CHANNELS], d_logit[GROUPS], d_precision;

  DEVICE ComponentGradient(const Refs& refs, int example, int index, const Pixel& pixel, const Component& component) {
    const float cotangent = refs.d_log_prob(example), precision = refs.common(PRECISION);
    d_precision = 0;
    UNROLLED(g, GROUPS) {
      const float weight = __expf(component.logit[g] - refs.log_sums(example, CHANNELS + g, index));
      d_logit[g] = -cotangent * (CHANNELS / GROUPS) * weight;
    }
    UNROLLED(c, CHANNELS) {
      const float share = cotangent * __expf(component.joint(pixel, c, precision) - refs.log_sums(example, c, index));
      const float error = pixel.values[c] - component.mean[c];
      d_logit[group_of(c)] += share;
      d_mean[c] = share * precision * error;
      d_precision -= 0.5f * share * error * error;
    }
  }
};

DEVICE void background_gradients(const Refs& refs, int example) {
  float sums[COMMON] = {};
  TOGETHER(index, PIXELS) {
    const ComponentGradient gradient(refs, example, index, Pixel(refs, example, index), background(refs));
    sums[PRECISION] += gradient.d_precision;
    UNROLLED(c, CHANNELS) sums[BACKGROUND + c] += gradient.d_mean[c];
    UNROLLED(g, GROUPS) sums[BACKGROUND_LOGIT + g] += gradient.d_logit[g];
  }
  run_sums<THREADS>(sums);
  if (threadIdx.x == 0) UNROLLED(k, COMMON) refs.d_common(example, PARTS, k) = sums[k];
}

// The lines of the image, along one axis, that may hold a pixel within 1 of a template pixel.
struct Reach {
  int first, last;

  // The axis's coordinate is per_column x column + per_row x row, counted from where it is 0.
  DEVICE Reach(float per_column, float per_row, float column, float row, int lines) {
    const float half = 0.5f * (lines - 1), from_column = per_column * column, from_row = per_row * row;
    const float centre = (from_column + from_row + 1) * half;
    const float rounding = 1e-3f * (fabsf(from_column) + fabsf(from_row) + 1);
    const float radius = (1.001f * (fabsf(per_column) + fabsf(per_row)) + rounding) * half;
    // A pose with no inverse gives NaNs here, and so every line.
    first = fminf(fmaxf(ceilf(centre - radius), 0), lines);
    last = fmaxf(fminf(floorf(centre + radius), lines - 1), -1);
  }
};

template <class Shares>
DEVICE void gather(const Refs& refs, const Part& part, const Shares& d_samples, int example, int start) {
  const float* map = part.to_template;
  const float inverse = 1 / (map[0] * map[4] - map[1] * map[3]);
  const int stop = least(start + CHUNK, PIXELS);
  TOGETHER(cell, ROWS * COLUMNS) {
    const int row = cell / COLUMNS, column = cell % COLUMNS;
    const Reach across(map[4] * inverse, -map[1] * inverse, column - map[2], row - map[5], WIDTH);
    const Reach down(-map[3] * inverse, map[0] * inverse, column - map[2], row - map[5], HEIGHT);
    float sums[PLANES];
    UNROLLED(p, PLANES) sums[p] = start ? refs.d_planes(example, part.index, row, column, p) : 0;
    for (int i = most(down.first, start / WIDTH); i <= least(down.last, (stop - 1) / WIDTH); ++i) {
      for (int j = most(across.first, start - i * WIDTH); j <= least(across.last, stop - 1 - i * WIDTH); ++j) {
        const float x = refs.x(j), y = refs.y(i);
        const float weight = fmaxf(1 - fabsf(part.column(x, y) - column), 0) * fmaxf(1 - fabsf(part.row(x, y) - row), 0);
        UNROLLED(p, PLANES) sums[p] += weight * d_samples(p, i * WIDTH + j - start);
      }
    }
    UNROLLED(p, PLANES) refs.d_planes(example, part.index, row, column, p) = sums[p];
  }
}

DEVICE void part_gradients(const Refs& refs, int example, const Part& part) {
  SHARED(d_samples, PLANES, CHUNK);
  enum Sums { D_LOG_PRESENCE = 6, D_PRECISION, D_GAIN, D_COLOR };  // After those of to_template.
  float sums[D_COLOR + CHANNELS] = {};
  const float gain = refs.common(GAIN);
  for (int start = 0; start < PIXELS; start += CHUNK) {
    TOGETHER(offset, least(CHUNK, PIXELS - start)) {
      const Pixel pixel(refs, example, start + offset);
      const Sample sample = part.sample(refs, pixel);
      const Component component = part.component(sample, gain);
      const ComponentGradient gradient(refs, example, start + offset, pixel, component);
      float d_sample[PLANES], d_column = 0, d_row = 0;
      d_sample[PLANES - 1] = gradient.d_logit[0];
      UNROLLED(c, CHANNELS) {
        const float through_logit = TIED ? gradient.d_logit[group_of(c)] : 0;
        const float d_mean = gradient.d_mean[c] + through_logit * gain;
        sums[D_GAIN] += through_logit * component.mean[c];
        sums[D_COLOR + c] += d_mean * sample.value[c];
        d_sample[c] = d_mean * part.color[c];
      }
      UNROLLED(p, PLANES) {
        d_samples(p, offset) = d_sample[p];
        d_column += d_sample[p] * sample.across[p];
        d_row += d_sample[p] * sample.down[p];
      }
      sums[0] += d_column * pixel.x, sums[1] += d_column * pixel.y, sums[2] += d_column;
      sums[3] += d_row * pixel.x, sums[4] += d_row * pixel.y, sums[5] += d_row;
      UNROLLED(g, GROUPS) sums[D_LOG_PRESENCE] += gradient.d_logit[g];
      sums[D_PRECISION] += gradient.d_precision;
    }
    __syncthreads();
    gather(refs, part, d_samples, example, start);
    __syncthreads();
  }

  run_sums<THREADS>(sums);
  if (threadIdx.x != 0) return;
  UNROLLED(k, 6) refs.d_to_template(example, part.index, k) = sums[k];
  UNROLLED(c, CHANNELS) refs.d_color(example, part.index, c) = sums[D_COLOR + c];
  refs.d_log_presence(example, part.index) = sums[D_LOG_PRESENCE];
  UNROLLED(k, COMMON) refs.d_common(example, part.index, k) = k < BACKGROUND ? sums[D_PRECISION + k] : 0;
}

DEVICE void kernel(const Refs& refs) {
  const int example = blockIdx.x / (PARTS + 1), part = blockIdx.x % (PARTS + 1);
  if (part == PARTS) background_gradients(refs, example);
  else part_gradients(refs, example, Part(refs, example, part));
}
