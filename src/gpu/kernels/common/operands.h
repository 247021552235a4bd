// A step's operands and formulas, as every arithmetic kernel takes them. Operands are numbered as
// in primitive/problem.h.
#pragma once

#include "gpu/kernels/common/elements.h"
#include "gpu/kernels/common/size_class.h"
#include "primitive/problem.h"

namespace tilewright::gpu {

constexpr int kMaxOperands = kMaxInputs + 1;

// How the elements for a thread's lanes lie in memory.
enum class Access : uint8_t { repeated, vector, scattered };

// The access for `lanes` neighbours along the last axis of `along`, whose size they divide.
// `others` are the remaining spaces that move the operand.
Access access_for(const Operand& operand, int number, int lanes, const Space& along,
                  std::initializer_list<const Space*> others = {});

// The part of a variant that describes the operands.
struct Signature {
  struct Form {
    DType dtype;
    Access access;
    auto operator<=>(const Form&) const = default;
  };

  Signature(const Step& step, const std::function<Access(int operand)>& access);

  std::vector<Form> forms;
  Code prologue, epilogue;
  int prologue_start, epilogue_start;  // The number of each one's first operand.

  int output() const { return static_cast<int>(forms.size()) - 1; }
  auto operator<=>(const Signature&) const = default;
};

struct OperandArguments {
  OperandArguments() = default;
  explicit OperandArguments(const Step& step);

  std::array<int64_t, kMaxOperands> offsets{};
  std::array<int64_t, kMaxInstructions> prologue_constants{}, epilogue_constants{};
};

struct SpaceArguments {
  SpaceArguments() = default;
  explicit SpaceArguments(const Space& space);

  int64_t count = 0;
  std::array<int64_t, kMaxRank> shape{};
  std::array<std::array<int64_t, kMaxRank>, kMaxOperands> strides{};
};

// A place in a space.
class Point {
 public:
  // At the row-major position `index`.
  Point(Builder& kernel, const SpaceArguments& space, int rank, Val index);

  Val coordinate(int axis) const { return coordinates_[axis]; }
  // Of the place `lane` further along the last axis.
  Val offset(int operand, int lane = 0) const;
  // The next place in row-major order.
  Point next() const;

 private:
  Builder* kernel_;
  const SpaceArguments* space_;
  Vals coordinates_;
};

std::vector<int> slots_of(const std::vector<Operand>& operands);

class Operands {
 public:
  // Where a lane's element lies, counted from the operand's own offset.
  using Offsets = std::function<Val(int operand, int lane)>;

  // Declares the kernel's buffers.
  Operands(Builder& kernel, const Signature& signature, const OperandArguments& args,
           bool owns_output = false);

  // Neighbours in memory, whatever the operand's form.
  Vals read(int operand, Val offset, int count) const;
  Vals read_words(int operand, Val offset, int count) const;  // The same, as they are stored.
  Vals read(int operand, const Offsets& offsets, int lanes) const;

  Vals prologue(const Offsets& offsets, const Vals& results) const;
  Vals prologue(const Offsets& offsets, int lanes) const { return prologue(offsets, Vals(lanes)); }
  // Applies the epilogue, and writes the output. A map gives any values as its `results`.
  void finish(const Offsets& offsets, const Vals& results) const;

  // The same in two parts, for a kernel that loads the epilogue's inputs ahead of their use.
  using Inputs = std::array<Vals, kMaxOperands>;
  Inputs epilogue_inputs(const Offsets& offsets, int lanes) const;
  void finish(const Offsets& offsets, const Vals& results, const Inputs& inputs) const;

 private:
  Inputs inputs_of(const Code& code, int start, const Offsets& offsets, int lanes) const;
  Vals run(const Code& code, std::span<const int64_t> constants, const Inputs& inputs,
           const Vals& results) const;

  Builder& kernel_;
  const Signature& signature_;
  const OperandArguments& args_;
  std::vector<Memory> memories_;
};

}  // namespace tilewright::gpu
