#include "engine/model/weights.h"

#include <algorithm>
#include <utility>

#include "engine/model/tensor_loader.h"

namespace longhaul {

Weights::Weights(const Setup& setup, Reporter& reporter, std::span<const int64_t> streamed_layers,
                 int64_t expert_slots)
    : setup_(setup),
      layers_(setup.spec.layer_count()),
      parts_(setup.partitions.size()),
      experts_(std::make_unique<ExpertCache>(setup, expert_slots)) {
  WeightLayout all(setup, true, nullptr);
  all.PlaceShared();
  for (int64_t i = 0; i < setup.spec.layer_count(); ++i) all.PlaceLayer(i);
  for (int64_t i = 0; i < setup.spec.layer_count(); ++i) {
    for (int64_t expert = 0; expert < setup.spec.layers[i].mlp.experts.count; ++expert)
      all.PlaceExpert(i, expert);
  }
  TensorLoader loader(setup, all.placements(), reporter);

  // The checksum takes the embedding, the layers, the head, and then the layers' embeddings.
  std::vector<std::vector<Placement>> last_loaded(parts_.size());
  for (const Partition& partition : setup.partitions) {
    Part& part = parts_[partition.index];
    WeightLayout measured(setup, true, nullptr);
    measured.PlaceShared(partition);
    part.shared_memory = Buffer(*partition.device, measured.bytes(), "the weights");
    WeightLayout layout(setup, true, part.shared_memory.data());
    part.shared = layout.PlaceShared(partition);
    for (const Placement& placement : layout.placements()) {
      if (placement.name != all.placements().front().name) {
        last_loaded[partition.index].push_back(placement);
      } else if (partition.is_first()) {
        loader.Load(placement, partition);
      } else {
        TensorLoader(setup).Load(placement, partition);  // A copy is left out of the checksum.
      }
    }
    std::vector<int64_t> streamed = StreamingOrder(partition);
    streamed.resize(streamed_layers.empty() ? 0 : streamed_layers[partition.index]);
    for (int64_t i = partition.first_layer; i < partition.end_layer; ++i)
      LoadLayer(i, std::ranges::count(streamed, i) > 0, loader);
    Stream(std::ssize(streamed), partition.index);
  }
  for (size_t i = parts_.size(); i-- > 0;) {
    for (const Placement& placement : last_loaded[i]) loader.Load(placement, setup.partitions[i]);
  }
  checksum_ = loader.checksum();
}

void Weights::LoadLayer(int64_t layer, bool streamed, TensorLoader& loader) {
  const Partition& partition = setup_.PartitionOf(layer);
  WeightLayout measured(setup_, true, nullptr);
  measured.PlaceLayer(layer);
  Layer& own = layers_[layer];
  own.memory = Buffer(*partition.device, measured.bytes(), "the weights");
  WeightLayout layout(setup_, true, own.memory.data());
  own.views[0] = layout.PlaceLayer(layer);
  for (const Placement& placement : layout.placements()) loader.Load(placement, partition);
  if (streamed) MoveToHost(layer);
  experts_->Load(layer, loader);
}

void Weights::MoveToHost(int64_t layer) {
  const Partition& partition = setup_.PartitionOf(layer);
  Layer& own = layers_[layer];
  Buffer pinned(setup_.host(), own.memory.size(), "the weights that don't fit the GPU");
  partition.device->CopyOut(pinned.data(), own.memory.data(), pinned.size());
  own = {.memory = std::move(pinned), .streamed = true};
  ++parts_[partition.index].streamed_layers;
}

void Weights::Stream(int64_t layers, size_t partition) {
  Part& part = parts_[partition];
  if (layers == 0 && part.streamed_layers == 0) return;
  const std::vector<int64_t> order = StreamingOrder(setup_.partitions[partition]);
  while (part.streamed_layers < layers) MoveToHost(order[part.streamed_layers]);

  int64_t slot_bytes = 0;
  for (const int64_t i : order) slot_bytes = std::max(slot_bytes, layers_[i].memory.size());
  for (size_t s = 0; s < part.slots.size(); ++s) {
    Buffer& memory = part.slots[s].memory;
    if (memory.size() == 0)
      memory = Buffer(*setup_.partitions[partition].device, slot_bytes, "a layer's weights");
    for (const int64_t i : order) {
      LayerWeights& view = layers_[i].views[s];
      if (!layers_[i].streamed || view.mixer_norm != nullptr) continue;
      view = WeightLayout(setup_, true, memory.data()).PlaceLayer(i);
    }
  }
}

const LayerWeights& Weights::Use(int64_t layer) {
  if (!layers_[layer].streamed) return layers_[layer].views[0];
  const Partition& partition = setup_.PartitionOf(layer);
  std::array<Slot, 2>& slots = parts_[partition.index].slots;
  const size_t s = slots[1].layer == layer ? 1 : 0;
  Fetch(layer, slots[s]);
  partition.device->link()->HoldKernelsFor(slots[s].arrival);
  // The last one fetches the first of the next step.
  int64_t next = layer;
  do {
    if (++next == partition.end_layer) next = partition.first_layer;
  } while (!layers_[next].streamed);
  if (next != layer) Fetch(next, slots[1 - s]);
  return layers_[layer].views[s];
}

// A transfer waits for the kernels started before it, which are all that can be using the slot.
void Weights::Fetch(int64_t layer, Slot& slot) {
  if (slot.layer == layer) return;
  slot.layer = -1;
  slot.arrival = setup_.PartitionOf(layer).device->link()->Upload(slot.memory.data(),
                                                                  layers_[layer].memory.bytes());
  slot.layer = layer;
}

}  // namespace longhaul
