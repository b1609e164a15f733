// Graphs of kernels, made by capturing one stream.
#include <memory>
#include <thread>
#include <utility>

#include "tests/gpusim/runtime/device.h"

namespace gpusim {
namespace {

using Graphs = std::map<const void*, std::unique_ptr<Graph>>;

void* Add(Graphs& graphs, Graph graph) {
  auto owner = std::make_unique<Graph>(std::move(graph));
  Graph* handle = owner.get();
  graphs[handle] = std::move(owner);
  return handle;
}

Graph& GraphOf(const Graphs& graphs, const void* handle) {
  const auto found = graphs.find(handle);
  Require(found != graphs.end());
  return *found->second;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's
extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return Call([&](Device& device) {
    Stream* found = device.StreamOf(stream);
    Require(mode == cudaStreamCaptureModeGlobal || mode == cudaStreamCaptureModeThreadLocal ||
            mode == cudaStreamCaptureModeRelaxed);
    Require(found != device.streams.default_stream(), cudaErrorStreamCaptureUnsupported);
    Require(device.captures.Find(found) == nullptr, cudaErrorIllegalState);
    device.captures.Begin(found, mode);
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  *pGraph = nullptr;
  return Call([&](Device& device) {
    const Stream* found = device.StreamOf(stream);
    Capture* running = device.captures.Find(found);
    Require(running != nullptr, cudaErrorIllegalState);
    Capture capture = std::move(*running);
    device.captures.End(found);
    Require(capture.mode == cudaStreamCaptureModeRelaxed ||
                capture.thread == std::this_thread::get_id(),
            cudaErrorStreamCaptureWrongThread);
    Require(!capture.invalidated, cudaErrorStreamCaptureInvalidated);
    *pGraph =
        static_cast<cudaGraph_t>(Add(device.graphs, {std::move(capture.kernels), found->device}));
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
  return Call([&](Device& device) {
    const Graph& source = GraphOf(device.graphs, graph);
    Require(flags == 0, cudaErrorNotSupported);
    Require(!device.control.refuses_graphs, cudaErrorMemoryAllocation);
    *pGraphExec = static_cast<cudaGraphExec_t>(Add(device.executables, source));
    ++device.control.graphs_made;
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags) {
  return cudaGraphInstantiateWithFlags(pGraphExec, graph, flags);
}

// Each kernel is an operation of its own, so that other streams' work may run between two.
cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return Call([&](Device& device) {
    Graph& graph = GraphOf(device.executables, graphExec);
    Stream* queue = device.QueueOf(stream, "a graph's launch");
    Device::RequireDevice(queue, graph.device, "a graph");
    graph.last_launch = device.streams.Enqueue(queue, {.after = {graph.last_launch}});
    for (const auto& kernel : graph.kernels) {
      graph.last_launch = device.Enqueue(queue, kernel);
    }
    ++device.control.graph_launches;
    device.control.graph_kernels += std::ssize(graph.kernels);
  });
}

// Its queued launches still run.
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return Call([&](Device& device) { Require(device.executables.erase(graphExec) != 0); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return Call([&](Device& device) { Require(device.graphs.erase(graph) != 0); });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace gpusim
