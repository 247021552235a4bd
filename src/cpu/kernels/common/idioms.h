// Runs of instructions that one loop does at once.
#pragma once

#include <optional>
#include <vector>

#include "cpu/kernels/elementwise/loops.h"

namespace tilewright::cpu {

// The value before a formula's last clamp by constants, and the bounds, which may be infinite.
struct Clamp {
  int value;
  std::array<float, 2> bounds;
};
std::optional<Clamp> final_clamp(const Formula& formula);

// QuantizeLinear or DequantizeLinear with constant parameters, from the instruction `value` to the
// one that is asked about.
struct LevelChange {
  int value;
  bool quantises;
  Levels levels;
};
std::optional<LevelChange> level_change(const Formula& formula, int last);

// The arguments of the loop that quantises `value`, which takes in a layer's scale and bias where
// nothing else reads their results. LevelLoops says what their number means.
std::vector<int> quantised_arguments(const Formula& formula, int value);

// A sum or a product of floats, one of whose terms is a product that nothing else reads.
struct ProductThen {
  std::array<int, 3> arguments;  // The two factors, and the other term.
  bool converts;                 // The first factor is an i32, from before its cast.
};
std::optional<ProductThen> product_then(const Formula& formula, int last);

}  // namespace tilewright::cpu
