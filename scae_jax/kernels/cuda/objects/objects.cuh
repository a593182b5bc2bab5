// A warp takes one object of one example, and its lanes share out the votes.

// Where an object's outputs start, after six rows of VOTES deformations.
enum Column { OBJECT_POSE = 6 * VOTES, OBJECT_LOGIT = OBJECT_POSE + 6, VOTE_LOGITS, SCALES = VOTE_LOGITS + VOTES };
constexpr float TWO_PI = 6.2831853f, HALF_LOG_TWO_PI = 0.91893853f;
constexpr float SMALLEST_SCALE = 0.01f, NEGLIGIBLE = 1e-16f, LOG_OF_ZERO = -1e8f;

// geometry.pose_from_params, with its entries row by row.
struct Transform {
  float share_x, share_y, scale_x, scale_y, sine, cosine, shear, entries[6];

  DEVICE void set(const float* params) {
    share_x = sigmoid(params[0]), share_y = SIMILARITY ? share_x : sigmoid(params[1]);
    scale_x = share_x + 0.01f, scale_y = share_y + 0.01f;
    sincospif(2 * params[2], &sine, &cosine);
    shear = SIMILARITY ? 0 : tanhf(5 * params[3]);
    entries[3] = scale_y * sine, entries[4] = scale_y * cosine;
    entries[0] = scale_x * cosine + shear * entries[3], entries[1] = shear * entries[4] - scale_x * sine;
    entries[2] = tanhf(5 * params[4]), entries[5] = tanhf(5 * params[5]);
  }
  DEVICE void backward(const float* d, float* d_params) const {
    const float d_3 = d[3] + shear * d[0], d_4 = d[4] + shear * d[1], turned = d[0] * sine + d[1] * cosine;
    const float d_x = (d[0] * cosine - d[1] * sine) * share_x * (1 - share_x);
    const float d_y = (d_3 * sine + d_4 * cosine) * share_y * (1 - share_y);
    d_params[0] = SIMILARITY ? d_x + d_y : d_x;
    d_params[1] = SIMILARITY ? 0 : d_y;
    d_params[2] = TWO_PI * (scale_y * (d_3 * cosine - d_4 * sine) - scale_x * turned);
    d_params[3] = SIMILARITY ? 0 : 5 * (1 - shear * shear) * scale_y * turned;
    d_params[4] = 5 * (1 - entries[2] * entries[2]) * d[2];
    d_params[5] = 5 * (1 - entries[5] * entries[5]) * d[5];
  }
};

struct Object {
  int index, example;
  Transform to_viewer;
  float logit;

  DEVICE Object(const Refs& refs) : index(warp_in_grid() / EXAMPLES), example(warp_in_grid() % EXAMPLES) {
    float params[6];
    UNROLLED(e, 6) params[e] = output(refs, OBJECT_POSE + e);
    to_viewer.set(params);
    logit = output(refs, OBJECT_LOGIT) + refs.noise(example, index, 0);
  }
  DEVICE float output(const Refs& refs, int column) const {
    return refs.outputs(index, example, column) + refs.offsets(index, column);
  }
};

struct Vote {
  Transform to_object;
  float deformation[6], error[6], distance, logit, presence, raw_scale, scale;

  DEVICE Vote(const Refs& refs, const Object& object, int n) {
    float params[6];
    UNROLLED(e, 6) {
      deformation[e] = DEFORMATIONS ? refs.outputs(object.index, object.example, e * VOTES + n) : 0;
      params[e] = refs.offsets(object.index, e * VOTES + n) + deformation[e];
    }
    to_object.set(params);
    distance = 0;
    UNROLLED(row, 2) UNROLLED(column, 3) {
      const float *outer = object.to_viewer.entries + 3 * row, *inner = to_object.entries + column;
      const float vote = outer[0] * inner[0] + outer[1] * inner[3] + (column == 2 ? outer[2] : 0);
      error[3 * row + column] = refs.pose(object.example, n, 3 * row + column) - vote;
      distance += error[3 * row + column] * error[3 * row + column];
    }
    logit = object.output(refs, VOTE_LOGITS + n) + refs.noise(object.example, object.index, 1 + n);
    presence = sigmoid(object.logit) * sigmoid(logit);
    raw_scale = object.output(refs, SCALES + n) + 0.5f;
    scale = softplus(raw_scale) + SMALLEST_SCALE;
  }
};
