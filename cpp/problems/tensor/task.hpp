// What the models of one tensor completion share.
#pragma once

#include <optional>

#include "optimize/monitor.hpp"
#include "problems/tensor/entries.hpp"
#include "problems/tensor/transform.hpp"

namespace ff {

struct TensorTask {
  const TensorEntries& entries;  // those that are held out come last
  Index held_out;
  Monitor& monitor;
  Random& random;

  Index training() const { return entries.values.size() - held_out; }
  Cells training_cells() const { return entries.cells().part({0, training()}); }
  Cells held_out_cells() const { return entries.cells().part({training(), entries.values.size()}); }
  auto training_values() const { return entries.values.head(training()); }
  auto held_out_values() const { return entries.values.tail(held_out); }

  // For each held-out entry, the squared error of a prediction on the modelled scale. It is taken
  // on the user's scale, so that transforms can be compared, in a unit that they share.
  Vector losses(const Vector& predicted, const PowerTransform& transform) const {
    return (transform.inverse(predicted) / transform.unit - held_out_values() / transform.unit)
        .cwiseAbs2();
  }
};

}  // namespace ff
