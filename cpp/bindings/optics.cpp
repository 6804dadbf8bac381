// Optics, and the operators made of them.
#include "bindings/optics.hpp"

#include "operators/masks.hpp"

namespace ff {
namespace {

HeldOptics make_optics(const Shape& detector, const HeldFourier& single,
                       const std::optional<HeldFourier>& twice,
                       const std::optional<Array<Complex>>& transfer) {
  Optics optics{detector, single.fourier, twice ? twice->fourier : Fourier{}};
  if (transfer) {
    optics.transfer = transfer->data();
    optics.distances = transfer->size() / optics.pixels();
  }
  return {optics, py::make_tuple(single.owner, twice ? twice->owner : py::none(), transfer)};
}

Operand masked(const HeldOptics& held, const Shape& shape, const std::optional<py::array>& masks,
               bool centered) {
  constexpr double kWorkPerPixel = 30;  // of a transform and its pointwise steps
  const Optics& optics = held.optics;
  const Masks description{.data = masks ? masks->data() : nullptr,
                          .storage = masks ? storage_of(*masks) : kFloat64,
                          .count = masks ? masks->shape(0) : std::max<Index>(1, optics.distances),
                          .shape = shape,
                          .optics = optics,
                          .centered = centered};
  return {[description](Preparation preparation) { return make_masks(description, preparation); },
          kWorkPerPixel * description.count * optics.pixels(), true,
          py::make_tuple(masks, held.owner)};
}

}  // namespace

void bind_optics(py::module_& module) {
  using namespace py::literals;
  py::class_<HeldOptics>(module, "Optics")
      .def(py::init(&make_optics), "detector"_a, "single"_a, "double"_a, "transfer"_a);
  module.def("masked", masked, "optics"_a, "shape"_a, "masks"_a, "centered"_a);
}

}  // namespace ff
