// Grouped GEMM, in which each token is multiplied by the few matrices that it has chosen.
#pragma once

#include "ops/quantised.h"

namespace tilewright::ops {

// A matrix for each expert.
struct ExpertWeights {
  // [experts, columns, k] of floats. With scales, the last axis is bytes of packed integers.
  Value values;
  std::optional<Value> bias = {};                // [experts, columns].
  std::optional<Value> scales = {}, zeros = {};  // [experts, columns, blocks].
  int bits = 0;
};

// An order of the rows, one for each choice of each token, in which a tile of rows has one expert.
// It is worked out on the device, so the run does not wait for the choices. With few tokens a tile
// is one row, and only the chosen matrices are read. With many, the rows are sorted by expert and
// padded to whole tiles, whose rows then share each weight that is read.
class Routing {
 public:
  // `choices` is i32 [tokens, chosen], each less than `experts`.
  Routing(const Value& choices, int64_t experts);

  Value spread(const Value& tokens) const;  // [tokens, k], as rows.
  Value multiply(const Value& rows, const ExpertWeights& weights) const;
  Value collect(const Value& rows) const;  // As [tokens, chosen, columns].

 private:
  Sizes shape_;
  int64_t experts_;
  TileChoices tiles_;
  std::optional<Value> places_;  // The row of each choice, if they are sorted.
};

}  // namespace tilewright::ops
