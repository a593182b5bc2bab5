// Each row's query, key and value, in both of the orders that attention reads them in.

DEVICE void kernel(const Refs& refs) {
  SHARED(x, HELD, FEATURES);
  each<FEATURES>([&](int held, int i) { x(held, i) = refs.x(row_of(held), i); });
  dense<FEATURES, 3 * ALL_HEADS>(refs, x, 0, QKV, [&](int held, int i, float value) {
    if (exists(held)) refs.qkv(row_of(held), i) = refs.qkv_by_feature(example_of(held), i, row_of(held) % ELEMENTS) = value;
  });
}
