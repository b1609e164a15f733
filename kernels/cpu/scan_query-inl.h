// A query in the index's own terms. A key is mean + deviation * representative, and the mean adds
// the same to every block's score, so a softmax doesn't see it.
struct ScanQuery {
  int8_t weights[kMaxHeadDim / 2];
  float bias;   // What the codes' offset adds to a product.
  float scale;  // From a product to a score.

  void Set(const HeadShape& shape, const Selection& selection, const float* statistics,
           int64_t head) {
    const int64_t channels = shape.index_channels();
    const int64_t pairs = channels / 2;
    const float* a = selection.queries + head * shape.head_dim + pairs;
    const float* b = a + channels;
    const float* deviations = statistics + channels;
    float turned[kMaxHeadDim / 2];
    for (int64_t i = 0; i < pairs; ++i) {
      const float c = selection.turn[i];
      const float s = selection.turn[pairs + i];
      turned[i] = (a[i] * c - b[i] * s) * deviations[i];
      turned[pairs + i] = (b[i] * c + a[i] * s) * deviations[pairs + i];
    }
    float largest = 1e-20F;
    for (int64_t i = 0; i < channels; ++i) largest = std::max(largest, std::abs(turned[i]));
    const float inverse = 127 / largest;
    int total = 0;
    for (int64_t i = 0; i < channels; ++i) {
      // Rounded by a sum, which unlike a cast is defined for a NaN.
      weights[i] = static_cast<int8_t>(std::bit_cast<int32_t>(turned[i] * inverse + 0x1.8p23F));
      total += weights[i];
    }
    bias = -kMiddleCode * static_cast<float>(total);
    scale = largest / 127 * shape.scale * kLog2E;
  }
};
