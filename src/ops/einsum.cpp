// Einstein sums, as views, reductions and one matmul for each further operand.
#include <cctype>

#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace tilewright::ops {

namespace {

// A value with a label for each axis. The axes of an ellipsis get the lowest characters, counted
// from its end.
struct Labelled {
  Value value;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  Dims axes_of(std::string_view wanted) const {
    Dims axes;
    for (const char label : wanted) axes.push_back(static_cast<int64_t>(labels.find(label)));
    return axes;
  }
  Sizes sizes_of(std::string_view wanted) const { return value.shape().select(axes_of(wanted)); }
};

std::string spell_out(std::string term, int64_t hidden) {
  const size_t dots = term.find("...");
  std::string labels;
  for (; hidden > 0; --hidden) labels += static_cast<char>(hidden);
  if (dots != std::string::npos) term.erase(dots, 3);
  if (!std::ranges::all_of(term, [](unsigned char c) { return std::isalpha(c) != 0; }))
    fail("the subscripts \"{}\" must be letters, with at most one ellipsis", term);
  return dots == std::string::npos ? term : term.insert(dots, labels);
}

// A label that repeats takes the diagonal.
Labelled labelled(const Value& x, const std::string& labels) {
  Labelled result{x.viewed({{}, {}, x.layout.offset}), {}};
  Layout& layout = result.value.layout;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!result.has(labels[axis])) {
      result.labels += labels[axis];
      layout.shape.push_back(x.shape()[axis]);
      layout.strides.push_back(0);
    }
    const size_t place = result.labels.find(labels[axis]);
    if (layout.shape[place] != x.shape()[axis])
      fail("the subscript {} repeats in shape {}; its axes must have one size", labels[axis],
           x.shape());
    layout.strides[place] += x.layout.strides[axis];
  }
  return result;
}

Labelled sum_all_but(const Labelled& x, std::string_view needed) {
  std::string kept;
  std::string summed;
  for (const char label : x.labels)
    (needed.find(label) == std::string::npos ? summed : kept) += label;
  return summed.empty() ? x : Labelled{reduce(Op::add, x.value, x.axes_of(summed), false), kept};
}

Labelled contract(Labelled a, Labelled b, const std::string& needed) {
  a = sum_all_but(a, needed + b.labels);
  b = sum_all_but(b, needed + a.labels);
  std::string batch;
  std::string rows;
  std::string summed;
  std::string columns;
  for (const char label : a.labels)
    (b.has(label) ? (needed.find(label) == std::string::npos ? summed : batch) : rows) += label;
  std::ranges::copy_if(b.labels, std::back_inserter(columns),
                       [&](char label) { return !a.has(label); });
  const Sizes summed_sizes = broadcast_shapes(a.sizes_of(summed), b.sizes_of(summed));
  const auto matrices = [&](const Labelled& x, const std::string& lines) {
    const Value ordered = broadcast_to(transpose(x.value, x.axes_of(batch + lines + summed)),
                                       x.sizes_of(batch + lines) + summed_sizes);
    return reshape(ordered,
                   x.sizes_of(batch) + Sizes{x.sizes_of(lines).product(), summed_sizes.product()});
  };
  const Value left = matrices(a, rows);
  const Value right = move_axis(matrices(b, columns), -1, -2);
  const Value product = summed_sizes.product() == 1 ? left * right : matmul(left, right);
  return {reshape(product, product.shape().slice(0, product.rank() - 2) + a.sizes_of(rows) +
                               b.sizes_of(columns)),
          batch + rows + columns};
}

}  // namespace

Value einsum(std::string_view equation, std::span<const Value> operands) {
  std::string rest(equation);
  std::erase(rest, ' ');
  const size_t arrow = rest.find("->");
  std::string wanted = arrow == std::string::npos ? "..." : rest.substr(arrow + 2);
  rest = rest.substr(0, arrow) + ',';
  if (std::ranges::count(rest, ',') != std::ssize(operands))
    fail("the equation \"{}\" must have one term for each of the {} operands", equation,
         operands.size());

  std::vector<Labelled> terms;
  std::string all;
  int64_t most_hidden = 0;
  for (const Value& x : operands) {
    const std::string term = rest.substr(0, rest.find(','));
    rest.erase(0, term.size() + 1);
    const int64_t hidden = x.rank() - std::ssize(spell_out(term, 0));
    const std::string labels = spell_out(term, hidden);
    if (std::ssize(labels) != x.rank())
      fail("the subscripts \"{}\" must name each axis of shape {}", term, x.shape());
    most_hidden = std::max(most_hidden, hidden);
    terms.push_back(labelled(x, labels));
    all += labels;
  }
  for (char label = 'A'; arrow == std::string::npos && label <= 'z'; ++label) {
    if (std::ranges::count(all, label) == 1) wanted += label;
  }
  wanted = spell_out(wanted, most_hidden);
  for (const char label : wanted) {
    if (std::ranges::count(wanted, label) > 1 || all.find(label) == std::string::npos)
      fail("in \"{}\", the result's subscript {} must appear once there, and in an operand",
           equation, label);
  }

  Labelled result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = wanted;
    for (const Labelled& later : std::span(terms).subspan(i + 1)) needed += later.labels;
    result = contract(result, terms[i], needed);
  }
  result = sum_all_but(result, wanted);
  return transpose(result.value, result.axes_of(wanted));
}

}  // namespace tilewright::ops
