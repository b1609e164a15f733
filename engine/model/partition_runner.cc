#include "engine/model/partition_runner.h"

#include <algorithm>

namespace longhaul {
namespace {

// A branch costs a stripe of memory, so the narrowest steps verify only single paths. With
// recurrent layers, each draft costs a log of its inputs to them all.
DraftRoom RoomFor(const Setup& setup, int64_t step_rows) {
  if (setup.config.speculation.mode == "off") return {};
  const int64_t rows =
      std::min<int64_t>({step_rows, setup.steps.rows, setup.geometry.state_bytes > 0 ? 32 : 64}) -
      1;
  return {rows, rows / 8};
}

int64_t PartialsBytes(const Setup& setup, const Partition& partition, int64_t rows) {
  return std::max(partition.backend->PartialsBytes(setup.prefill_shape, rows),
                  partition.backend->PartialsBytes(setup.shape, std::min(rows, setup.steps.rows)));
}

// The head's product never runs as a reading product, which alone needs room for its outputs.
int64_t WorkspaceBytes(const Setup& setup, const Partition& partition, int64_t rows) {
  const ModelSpec& spec = setup.spec;
  return partition.backend->MatmulWorkspaceBytes(
      std::max(rows, ExpertLayer::Sizes(spec.layers, rows).visits), spec.WidestMatmul(),
      spec.WidestMatmul());
}

int64_t ChoicesBytes(const Setup& setup, const Partition& partition, int64_t rows) {
  return Selector::ChoicesBytes(*partition.backend, setup.shape, setup.policy, partition.layers(),
                                rows);
}

bool GatesAttention(const ModelSpec& spec) {
  return std::ranges::any_of(spec.layers,
                             [](const LayerSpec& layer) { return layer.attention.output_gate; });
}

}  // namespace

PartitionRunner::Scratch::Scratch(Arena& arena, const Setup& setup, const Partition& partition,
                                  int64_t rows)
    : residual(arena.Take<float>(rows * setup.spec.hidden)),
      normed(arena.Take<float>(rows * setup.spec.hidden)),
      attention(arena, setup.LargestShape(), rows, PartialsBytes(setup, partition, rows),
                GatesAttention(setup.spec)),
      recurrent(arena, RecurrentLayer::Sizes(partition.Of(setup.spec.layers)), rows,
                RoomFor(setup, rows).rows),
      mlp(arena, rows, setup.spec.WidestMlp()),
      experts(arena, {setup.spec.layers, rows}, setup.spec.hidden),
      layer_inputs(arena, rows, setup.spec.layer_count(), setup.spec.layer_input_width),
      predictor_input(arena, setup.spec.is_predictor ? rows : 0, setup.spec.hidden),
      workspace(arena.Take<std::byte>(WorkspaceBytes(setup, partition, rows))),
      spare_stripes(arena.Take<std::byte>(RoomFor(setup, rows).branches * partition.lanes() *
                                          setup.geometry.block_bytes)) {}

int64_t PartitionRunner::Scratch::Bytes(const Setup& setup, const Partition& partition,
                                        int64_t rows) {
  Arena arena;
  [[maybe_unused]] const Scratch counted(arena, setup, partition, rows);
  return arena.used_bytes();
}

int64_t PartitionRunner::DeviceBytes(const Setup& setup, const Partition& partition,
                                     int64_t step_rows, int64_t stripes) {
  return Scratch::Bytes(setup, partition, step_rows) + ChoicesBytes(setup, partition, step_rows) +
         Selector::WorkspaceBytes(*partition.backend, setup.shape, step_rows, stripes);
}

int64_t PartitionRunner::HostBytes(const Setup& setup, const Partition& partition,
                                   int64_t step_rows) {
  return ExpertLayer::Sizes(setup.spec.layers, step_rows).HostBytes() +
         Selector::HostBytes(setup.shape, setup.policy, setup.spec.layer_count(), step_rows,
                             RoomFor(setup, step_rows)) +
         ChoicesBytes(setup, partition, step_rows) +
         AttentionLists::HostBytes(setup.shape, step_rows) +
         WaveAttention::HostBytes(setup.LargestShape(), setup.policy, step_rows);
}

PartitionRunner::PartitionRunner(const Setup& setup, const Partition& partition, Weights& weights,
                                 int64_t step_rows)
    : setup_(setup),
      partition_(partition),
      backend_(*partition.backend),
      weights_(weights),
      scratch_memory_(*partition.device, Scratch::Bytes(setup, partition, step_rows), "scratch"),
      scratch_([&] {
        Arena arena(scratch_memory_.data());
        return Scratch(arena, setup, partition, step_rows);
      }()),
      stream_{.backend = backend_,
              .hidden = setup.spec.hidden,
              .residual = scratch_.residual,
              .normed = scratch_.normed,
              .workspace = scratch_.workspace},
      batch_(partition, setup.geometry, step_rows, RoomFor(setup, step_rows),
             scratch_.spare_stripes),
      selector_(setup.shape, setup.lanes, setup.policy, batch_, step_rows),
      attention_(backend_, setup.LargestShape(), setup.policy, batch_, selector_,
                 scratch_.attention, step_rows),
      recurrent_(backend_, RecurrentLayer::Sizes(partition.Of(setup.spec.layers)), batch_,
                 scratch_.recurrent),
      experts_(*partition.device, {setup.spec.layers, step_rows}, scratch_.experts, scratch_.mlp) {}

void PartitionRunner::Begin(const Step& step) {
  stream_.rows = step.rows;
  stream_.prefill_position = step.prefill_position;
  batch_.Begin(step.spans);
  selector_.Begin();
}

void PartitionRunner::Run(const Step& step, const PartitionRunner* before) {
  recurrent_.Begin(step.spans);
  attention_.Begin(before != nullptr ? &before->attention_ : nullptr);
  if (step.last_layer && *step.last_layer < partition_.first_layer) return;
  // What differs from step to step goes ahead, so that a GPU can replay the rest.
  partition_.device->Submit();
  before != nullptr ? Receive(*before) : Embed(step.spans);
  RunLayers(step);
}

void PartitionRunner::Finish() {
  selector_.Finish();
  attention_.Finish();
}

void PartitionRunner::Keep(int64_t row) {
  selector_.Keep(row);
  recurrent_.Keep(row);
  batch_.Keep(row);
}

void PartitionRunner::Embed(std::span<const Span> spans) {
  const ModelSpec& spec = setup_.spec;
  const SharedWeights& shared = weights_.shared(partition_);
  backend_.Embed(shared.embedding, batch_.tokens(), stream_.residual);
  if (spec.embedding_scale != 1)
    backend_.Scale(
        {stream_.residual, stream_.rows, spec.hidden, spec.hidden, spec.embedding_scale});
  scratch_.layer_inputs.Begin(shared.layer_inputs, spec.norm_epsilon, batch_.tokens(), stream_);
  if (spec.is_predictor)
    scratch_.predictor_input.Forward(shared.predictor, spec.norm_epsilon, spans, stream_);
}

void PartitionRunner::Receive(const PartitionRunner& before) {
  const auto pull = [&](float* to, const float* from, int64_t width) {
    partition_.device->link()->Pull(to, *before.partition_.device->link(), from,
                                    stream_.rows * width * int64_t{sizeof(float)});
  };
  pull(stream_.residual, before.stream_.residual, stream_.hidden);
  const LayerInputs& inputs = scratch_.layer_inputs;
  pull(inputs.data(), before.scratch_.layer_inputs.data(), inputs.row_floats());
}

void PartitionRunner::RunLayers(const Step& step) {
  const std::vector<LayerLanes>& lanes =
      stream_.prefill_position ? setup_.prefill_lanes : setup_.lanes;
  for (int64_t i = partition_.first_layer; i < partition_.end_layer; ++i) {
    const LayerSpec& spec = setup_.spec.layers[i];
    const LayerWeights& weights = weights_.Use(i);
    const AttentionLayer::Layer layer = {i, spec, lanes[i], weights};
    spec.recurrent ? recurrent_.Advance(spec, weights, stream_)
                   : attention_.StoreKv(layer, stream_);
    if (i == step.last_layer) break;
    spec.recurrent ? recurrent_.Output(spec, weights, stream_)
                   : attention_.Attend(layer, stream_, step.probe);
    if (spec.mlp.experts.count > 0) {
      experts_.Forward(i, spec, weights, weights_.experts(), stream_);
    } else {
      scratch_.mlp.Forward(spec, weights, stream_);
    }
    scratch_.layer_inputs.Forward(i, spec, weights.layer_input, stream_);
    if (spec.scaled) {
      backend_.Scale({.data = stream_.residual,
                      .rows = stream_.rows,
                      .width = stream_.hidden,
                      .stride = stream_.hidden,
                      .learned = weights.scale});
    }
  }
}

}  // namespace longhaul
