// The gradients of each row's query, key and value, which need its whole set's, and of its input.

DEVICE void kernel(const Refs& refs) {
  SHARED(d_qkv, HELD, 3 * ALL_HEADS);
  each<ALL_HEADS>([&](int held, int i) {
    const int row = row_of(held), first = example_of(held) * ELEMENTS, head = i / HEAD_WIDTH * ELEMENTS;
    float d_query = 0, d_key = 0, d_value = 0;
#pragma unroll 4
    for (int other = first; other < first + ELEMENTS; ++other) {
      d_query += refs.backward(row, D_LOGITS + head + other - first) * refs.qkv(other, KEY + i);
      d_key += refs.backward(other, D_LOGITS + head + row - first) * refs.qkv(other, QUERY + i);
      d_value += refs.forward(other, ATTENTION + head + row - first) * refs.backward(other, D_ATTENDED + i);
    }
    d_qkv(held, QUERY + i) = d_query * rsqrtf(HEAD_WIDTH);
    d_qkv(held, KEY + i) = d_key * rsqrtf(HEAD_WIDTH);
    d_qkv(held, VALUE + i) = d_value;
  });
  multiply<3 * ALL_HEADS, FEATURES>(d_qkv, 0, refs.transposed, QKV_TRANSPOSED, [&](int held, int i, float d) {
    if (exists(held)) refs.d_x(row_of(held), i) = refs.backward(row_of(held), D_SUM + i) + d;
  });
  each<3 * ALL_HEADS>([&](int held, int i) {
    if (exists(held)) refs.d_qkv(row_of(held), i) = d_qkv(held, i);
  });
  each_row([&](int held, int lane) {
    const int first = example_of(held) * ELEMENTS, element = row_of(held) % ELEMENTS;
    float d_bias = 0;
    for (int pair = lane; pair < PAIRS; pair += WARP)
      d_bias += refs.backward(first + pair % ELEMENTS, D_LOGITS + pair / ELEMENTS * ELEMENTS + element);
    d_bias = lane_sum<WARP>(d_bias);
    if (lane == 0 && exists(held)) refs.d_bias(example_of(held), element) = d_bias;
  });
}
