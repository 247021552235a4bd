// Passes that join kernels, so that values between them never reach memory.
#pragma once

#include "graph/graph.h"

namespace tilewright::graph {

// Joins each map to the map that is its only reader.
void fuse_maps(Graph& graph);

// Folds a map, or a copy, into the epilogue of the kernel whose only reader it is.
void fuse_epilogues(Graph& graph);

// Folds a map into the prologue of the reduction or normalisation that is its only reader.
void fuse_prologues(Graph& graph);

// All of them. Epilogues go before prologues, since a reduction may read an element several times.
void fuse(Graph& graph);

// For each node, the nodes that read it on the way to a result, in order and without repeats.
std::vector<std::vector<int>> find_readers(const Graph& graph);

}  // namespace tilewright::graph
