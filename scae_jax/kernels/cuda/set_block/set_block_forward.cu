// Attention, its residual times the presence, a layer norm, an MLP with its residual, a layer norm.

using Records = Array<float, HELD, FORWARD_END>;

DEVICE void attend(const Refs& refs, const Records& own) {
  each<PAIRS>([&](int held, int pair) {
    const int start = pair / ELEMENTS * HEAD_WIDTH, other = pair % ELEMENTS;
    const float product = sum_of<HEAD_WIDTH>([&](int i) {
      return refs.qkv(row_of(held), QUERY + start + i) * refs.qkv_by_feature(example_of(held), KEY + start + i, other);
    });
    own(held, ATTENTION + pair) = product * rsqrtf(HEAD_WIDTH) + refs.bias(example_of(held), other);
  });
  each<HEADS>([&](int held, int head) {
    const auto weight = [&](int other) -> float& { return own(held, ATTENTION + head * ELEMENTS + other); };
    float largest = weight(0);
    for (int other = 1; other < ELEMENTS; ++other) largest = fmaxf(largest, weight(other));
    const float scale = 1 / sum_of<ELEMENTS>([&](int other) { return weight(other) = expf(weight(other) - largest); });
    for (int other = 0; other < ELEMENTS; ++other) weight(other) *= scale;
  });
  each<ALL_HEADS>([&](int held, int i) {
    own(held, ATTENDED + i) = sum_of<ELEMENTS>([&](int other) {
      return own(held, ATTENTION + i / HEAD_WIDTH * ELEMENTS + other) * refs.qkv(example_of(held) * ELEMENTS + other, VALUE + i);
    });
  });
}

// Standardises the part at `standard` in place, and calls visit(held, i, normalised).
template <class Visit>
DEVICE void layer_norm(const Refs& refs, const Records& own, int standard, int gain_at, int layer, Visit visit) {
  each_row([&](int held, int lane) {
    const auto value = [&](int i) -> float& { return own(held, standard + i); };
    const float mean = feature_sum(lane, value) / FEATURES;
    const float variance = feature_sum(lane, [&](int i) { return (value(i) - mean) * (value(i) - mean); }) / FEATURES;
    const float gain = rsqrtf(variance + 1e-5f);
    if (lane == 0) own(held, gain_at) = gain;
    EACH_FEATURE(i) {
      value(i) = (value(i) - mean) * gain;
      visit(held, i, value(i) * refs.weights(layer + i) + refs.weights(layer + FEATURES + i));
    }
  });
}

DEVICE void kernel(const Refs& refs) {
  SHARED(own, HELD, FORWARD_END);
  attend(refs, own);
  dense<ALL_HEADS, FEATURES>(refs, own, ATTENDED, OUTPUT, [&](int held, int i, float value) {
    own(held, X + i) = refs.x(row_of(held), i);
    own(held, SUM + i) = own(held, X + i) + value;
    own(held, STANDARD_0 + i) = own(held, SUM + i) * refs.presence(row_of(held));
  });
  layer_norm(refs, own, STANDARD_0, GAIN_0, NORM_0, [&](int held, int i, float value) { own(held, MIDDLE + i) = value; });
  dense<FEATURES, 2 * FEATURES>(refs, own, MIDDLE, MLP_0, [&](int held, int i, float value) {
    own(held, HIDDEN + i) = value < 0 ? 0 : value;
  });
  dense<2 * FEATURES, FEATURES>(refs, own, HIDDEN, MLP_1, [&](int held, int i, float value) {
    own(held, STANDARD_1 + i) = own(held, MIDDLE + i) + value;
  });
  layer_norm(refs, own, STANDARD_1, GAIN_1, NORM_1, [&](int held, int i, float value) {
    if (exists(held)) refs.y(row_of(held), i) = value;
  });
  each<FORWARD_END>([&](int held, int i) {
    if (exists(held)) refs.forward(row_of(held), i) = i == ONE ? 1 : own(held, i);
  });
}
