// Undoes set_block_forward.cu, as far back as the attention's logits.

using Records = Array<float, HELD, D_QKV>;

DEVICE float kept(const Refs& refs, int held, int place) { return refs.forward(row_of(held), place); }

// From the gradient of a layer norm's result, at `from`, to that of its input, at `to`.
DEVICE void undo_layer_norm(const Refs& refs, const Records& own, int from, int to, int standard, int gain_at, int layer) {
  each_row([&](int held, int lane) {
    const auto d_standard = [&](int i) { return own(held, from + i) * refs.weights(layer + i); };
    const float mean = feature_sum(lane, d_standard) / FEATURES;
    const float along = feature_sum(lane, [&](int i) { return d_standard(i) * kept(refs, held, standard + i); }) / FEATURES;
    EACH_FEATURE(i)
      own(held, to + i) = kept(refs, held, gain_at) * (d_standard(i) - mean - along * kept(refs, held, standard + i));
  });
}

DEVICE void undo_attention(const Refs& refs, const Records& own) {
  each<PAIRS>([&](int held, int pair) {
    const int start = pair / ELEMENTS * HEAD_WIDTH;
    own(held, D_LOGITS + pair) = sum_of<HEAD_WIDTH>([&](int i) {
      return own(held, D_ATTENDED + start + i) * refs.qkv_by_feature(example_of(held), VALUE + start + i, pair % ELEMENTS);
    });
  });
  each<HEADS>([&](int held, int head) {
    const auto weight = [&](int other) { return kept(refs, held, ATTENTION + head * ELEMENTS + other); };
    const auto d = [&](int other) -> float& { return own(held, D_LOGITS + head * ELEMENTS + other); };
    const float expected = sum_of<ELEMENTS>([&](int other) { return weight(other) * d(other); });
    for (int other = 0; other < ELEMENTS; ++other) d(other) = weight(other) * (d(other) - expected);
  });
}

DEVICE void kernel(const Refs& refs) {
  SHARED(own, HELD, D_QKV);
  each<FEATURES>([&](int held, int i) { own(held, D_Y + i) = refs.d_y(row_of(held), i); });
  undo_layer_norm(refs, own, D_Y, D_LAST, STANDARD_1, GAIN_1, NORM_1);
  multiply<FEATURES, 2 * FEATURES>(own, D_LAST, refs.transposed, MLP_1_TRANSPOSED, [&](int held, int i, float d) {
    own(held, D_HIDDEN + i) = kept(refs, held, HIDDEN + i) > 0 ? d : 0;
  });
  multiply<2 * FEATURES, FEATURES>(own, D_HIDDEN, refs.transposed, MLP_0_TRANSPOSED, [&](int held, int i, float d) {
    own(held, D_MIDDLE + i) = own(held, D_LAST + i) + d;
  });
  undo_layer_norm(refs, own, D_MIDDLE, D_SUM, STANDARD_0, GAIN_0, NORM_0);
  each_row([&](int held, int lane) {
    const float d_presence = feature_sum(lane, [&](int i) { return own(held, D_SUM + i) * kept(refs, held, SUM + i); });
    if (lane == 0 && exists(held)) refs.d_presence(row_of(held)) = d_presence;
    EACH_FEATURE(i) own(held, D_SUM + i) *= refs.presence(row_of(held));
  });
  multiply<FEATURES, ALL_HEADS>(own, D_SUM, refs.transposed, OUTPUT_TRANSPOSED, [&](int held, int i, float d) {
    own(held, D_ATTENDED + i) = d;
  });
  undo_attention(refs, own);
  each<D_QKV>([&](int held, int i) {
    if (exists(held)) refs.backward(row_of(held), i) = own(held, i);
  });
}
