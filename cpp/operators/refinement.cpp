#include "operators/refinement.hpp"

namespace ff {

const Operator& Refinement::route(Column& column) const {
  if (anchor_) {
    column.origin = anchor_->point.data();
    column.loss.offset = anchor_->products.data();
    column.loss.stride = exact_->rows;
  }
  return *current_;
}

Sums Refinement::evaluate(const Vector& x, const Loss& loss, Vector* gradient) const {
  if (gradient) gradient->setZero(x.size());
  Column column{x.data(), gradient ? gradient->data() : nullptr, loss};
  route(column).sweep({{&column, 1}, x.size() / exact_->length()});
  return column.sums;
}

Vector Refinement::forward(const Vector& x) const {
  Vector products(x.size() / exact_->cols * exact_->rows);
  evaluate(x, {.record = products.data(), .stride = exact_->rows});
  return products;
}

bool Refinement::too_rough(const Vector& x, double misfit, double margin) const {
  if (current_ == exact_) return false;
  const double size = norm(x), reach = anchor_ ? distance(x, anchor_->point) : size;
  const double error = current_->precision * reach;
  return error * margin > misfit && error > exact_->precision * size;
}

double Refinement::sharpen(std::span<Refinement* const> all,
                           std::span<const Vector* const> points) {
  if (all.empty()) return 0;
  const Operator& exact = *all[0]->exact_;
  if (!all[0]->current_->anchors) {
    for (Refinement* one : all) one->leave_coarse();
    return 0;
  }
  const Index rank = points[0]->size() / exact.length();
  std::vector<Column> columns;
  for (size_t i = 0; i < all.size(); ++i) {
    all[i]->anchor_.reset();
    auto anchor = std::make_shared<Anchor>(
        Anchor{*points[i], Buffer<double>(exact.rows * rank * exact.parts())});
    columns.push_back(
        {anchor->point.data(), nullptr, {.record = anchor->products.data(), .stride = exact.rows}});
    all[i]->anchor_ = std::move(anchor);
  }
  exact.sweep({columns, rank});
  return 1;
}

double Refinement::sharpen(const Vector& x) {
  Refinement* self = this;
  const Vector* point = &x;
  return sharpen({&self, 1}, {&point, 1});
}

Refinement Refinement::roughened() const {
  if (exact_->coarse() && exact_->coarse()->anchors) return *this;
  return Refinement(*exact_);
}

}  // namespace ff
