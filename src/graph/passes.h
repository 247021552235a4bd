// The passes that remove dispatches and traffic from a graph. Each leaves the results as they were,
// but for rounding. None makes NaN of a finite result, or shows two readers different values.
#pragma once

#include "graph/graph.h"

namespace tilewright::graph {

// These two find what an exporter has spelled out, while each map is still one operation.
// x / sqrt(mean(x^2) + epsilon), of x or of x - mean(x), in f32 or f64.
void recognise_norms(Graph& graph);
// concatenate(-second half, first half), the rotation in a rotary embedding, becomes a map.
void recognise_rotations(Graph& graph);

// A pool or a depthwise convolution reads the bytes that its image is dequantised from, before that
// map joins the kernel that quantised them.
void fuse_byte_images(Graph& graph);
// An integer GEMM takes in its scales and its bias, before they join maps that it has no room for.
void fuse_scales(Graph& graph);
// Joins each map to the map or the scatter that is its only reader.
void fuse_maps(Graph& graph);
// Fuses a map, a copy or a part of a concatenation into the epilogue of the kernel whose only
// reader it is.
void fuse_epilogues(Graph& graph);
// Fuses a map into the prologue of the kernel that is its only reader.
void fuse_prologues(Graph& graph);
// Fuses an RMS norm into the quantised matmuls that read it.
void fuse_norms(Graph& graph);

// A matmul, a softmax and a matmul become one attention.
void recognise_attention(Graph& graph);
// A constant gain for each column, as that of a batch norm, moves from a GEMM's epilogue into
// its weights.
void fold_gains(Graph& graph);
// Matmuls of one value with several weights, such as queries, keys and values, become one wide
// GEMM.
void merge_siblings(Graph& graph);
// Of several nodes that compute the same, only the first stays.
void share_repeats(Graph& graph);

// A sum of 16-bit floats, and what is worked out from sums alone, stays f32 on its way to the
// one kernel that reads it. A variance would otherwise overflow, and make a norm's result zero.
void widen_statistics(Graph& graph);
// Lays constant weights out in panels of this many columns. See Matmul::panel.
void pack_weights(Graph& graph, int64_t panel);

struct Pass {
  std::string_view name;
  void (*run)(Graph&);
};

// In order. Epilogues go before prologues, since a reduction may read an element several times.
constexpr auto kPasses = std::to_array<Pass>({
    {"norms", recognise_norms},
    {"rotations", recognise_rotations},
    {"byte images", fuse_byte_images},
    {"scales", fuse_scales},
    {"maps", fuse_maps},
    {"epilogues", fuse_epilogues},
    {"attention", recognise_attention},
    {"gains", fold_gains},
    {"siblings", merge_siblings},
    {"prologues", fuse_prologues},
    {"packed norms", fuse_norms},
    {"statistics", widen_statistics},
    {"repeats", share_repeats},
});

}  // namespace tilewright::graph
