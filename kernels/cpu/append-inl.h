// Storing a row's keys and values.

// It saturates `in` in place.
template <typename Element>
void Encode(float* in, int64_t dim, Element* out) {
  for (int64_t i = 0; i < dim; i += kLanes) {
    Store(in + i, Min(Splat(kMaxF16), Max(Splat(-kMaxF16), Load(in + i))));
    if constexpr (sizeof(Element) == 2) StoreF16(out + i, Load(in + i));
  }
  if constexpr (sizeof(Element) == 1) EncodeQ8Row(in, dim, out);
}

// It overwrites `key`.
template <typename Element>
void StoreToken(const HeadShape& shape, float* key, const float* value, int64_t token,
                std::byte* data) {
  const int64_t dim = shape.head_dim;
  auto* block = reinterpret_cast<Element*>(data);
  Element encoded[kMaxHeadDim];
  Encode(key, dim, encoded);
  for (int64_t i = 0; i < dim; ++i) block[i * shape.block_tokens + token] = encoded[i];
  std::copy_n(value, dim, key);
  Encode(key, dim, block + (shape.block_tokens + token) * dim);
}

inline void AppendKv(const HeadShape& shape, const float* projections, const float* key_bias,
                     const KvTarget& target) {
  const int64_t dim = shape.head_dim;
  const auto store = shape.q8 ? StoreToken<int8_t> : StoreToken<uint16_t>;
  Rotation rotation;
  Angles(shape.rope, target.position, rotation.cosines, rotation.sines);
  for (int64_t head = 0; head < shape.kv_heads; ++head) {
    const float* key = projections + (shape.heads + head) * dim;
    const float* value = key + shape.kv_heads * dim;
    float turned[kMaxHeadDim];
    if (key_bias != nullptr) {
      for (int64_t i = 0; i < dim; ++i) turned[i] = key[i] - key_bias[head * dim + i];
      key = turned;
    }
    rotation.Apply(key, dim / 2, 1, turned);
    store(shape, turned, value, target.position % shape.block_tokens, target.blocks[head]);
  }
}
