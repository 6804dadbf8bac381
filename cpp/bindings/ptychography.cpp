// Ptychography, and the three places that its frames may be in: memory, a file and Dask's workers.
#include "problems/ptychography/ptychography.hpp"

#include <pybind11/eigen.h>
#include <pybind11/native_enum.h>

#include "bindings/optics.hpp"

namespace ff {
namespace imaging {
namespace {

using namespace py::literals;

Pixel pixel_of(const py::array& values) {
  const char* const names[] = {"u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"};
  for (int type = 0; type < int(Pixel::kCount); ++type) {
    if (values.dtype().equal(py::dtype(names[type]))) return Pixel(type);
  }
  throw py::type_error("frames have a dtype that the core does not read");
}

// The start of each frame of a stack, whose frames must be contiguous.
template <class T>
std::vector<const T*> starts_of(const py::array& stack, Index count, const Shape& detector) {
  const auto is_dense = [&](int axis, Index stride) {
    return stack.shape(axis) == detector[axis] &&
           (detector[axis] == 1 || stack.strides(axis) == stride * stack.itemsize());
  };
  if (stack.ndim() != 3 || stack.shape(0) != count || !is_dense(2, 1) ||
      !is_dense(1, detector[2])) {
    throw py::value_error("a block of frames does not have the shape that its array declared");
  }
  std::vector<const T*> starts;
  for (Index k = 0; k < count; ++k) starts.push_back(static_cast<const T*>(stack.data(k)));
  return starts;
}

// Frames and where they were observed, as Python hands them over.
struct FrameBlock {
  py::array values;
  std::optional<py::array_t<bool>> observed;

  Frames frames(Index count, const Shape& detector) const {
    const auto release = [](const FrameBlock* block) {
      const py::gil_scoped_acquire gil;
      delete block;
    };
    return {pixel_of(values), starts_of<void>(values, count, detector),
            observed ? starts_of<std::uint8_t>(*observed, count, detector)
                     : std::vector<const std::uint8_t*>(),
            std::shared_ptr<const FrameBlock>(new FrameBlock(*this), release)};
  }
};

// Frames that a Python object reads on demand, with `take(indices) -> FrameBlock`.
class Streamed : public Recording {
 public:
  Streamed(py::handle source, const Shape& detector, Index batch)
      : Recording(batch), source_(source), detector_(detector) {}

  Frames take(const FrameList& frames) const override {
    const py::gil_scoped_acquire gil;
    const py::object block = source_.attr("take")(Array<Index>(std::ssize(frames), frames.data()));
    return block.cast<const FrameBlock&>().frames(std::ssize(frames), detector_);
  }

 protected:
  py::handle source_;
  Shape detector_;
};

// A pass over one chunk, as it travels to a worker.
struct ChunkPass {
  Scene scene;
  Detector detector;
  Pass pass;
};

// Chunks that other processes hold. The Python object's `sweep(passes) -> tallies` has each of them
// run `sweep_chunk`.
class Sharded final : public Streamed {
 public:
  Sharded(py::handle source, const Shape& detector, std::vector<Index> bounds)
      : Streamed(source, detector, bounds.back()), bounds_(std::move(bounds)) {}

  void sweep(const Scanner&, const Scene& scene, const Detector& detector, const Pass& pass,
             Tally& tally) const override {
    std::vector<ChunkPass> passes;
    for (size_t i = 0; i + 1 < bounds_.size(); ++i) {
      passes.push_back({scene.subset(frames_in({bounds_[i], bounds_[i + 1]})), detector, pass});
    }
    const py::gil_scoped_acquire gil;
    const py::list tallies = source_.attr("sweep")(std::move(passes));
    for (size_t i = 0; i + 1 < bounds_.size(); ++i) {
      const Tally& part = tallies[i].cast<const Tally&>();
      if (part.sums.frames() != bounds_[i + 1] - bounds_[i]) {
        throw py::value_error("a worker answered for another chunk of frames");
      }
      tally.add(part, bounds_[i]);
    }
  }

 private:
  std::vector<Index> bounds_;
};

// Multiplications in a pass, for the number of threads.
double work_of(const Optics& optics, Index frames) { return 30.0 * frames * optics.pixels(); }

Tally sweep_chunk(const HeldOptics& held, const ChunkPass& job, const FrameBlock& block,
                  const Settings& settings) {
  const Frames frames = block.frames(job.scene.frames(), held.optics.detector);
  Tally tally;
  Session(settings).run(work_of(held.optics, job.scene.frames()), [&] {
    tally.reset(job.scene, job.pass.wanted);
    Scanner(held.optics).sweep(job.scene, job.detector, job.pass, frames, 0, tally);
  });
  return tally;
}

// `source` is a FrameBlock, or an object that reads `batch` frames at a time, or one whose chunks
// begin at `bounds`.
PtychographyResult solve(const HeldOptics& held, const py::object& source, Index batch,
                         const std::vector<Index>& bounds, const PtychographyRequest& request,
                         const Settings& settings) {
  const Shape& detector = held.optics.detector;
  const Index count = request.positions.rows();
  std::shared_ptr<const Recording> recording;
  if (py::isinstance<FrameBlock>(source)) {
    recording = in_memory(source.cast<const FrameBlock&>().frames(count, detector));
  } else if (bounds.empty()) {
    recording = std::make_shared<Streamed>(source, detector, batch);
  } else {
    recording = std::make_shared<Sharded>(source, detector, bounds);
  }
  Session session(settings);
  PtychographyResult result;
  session.run(work_of(held.optics, count), [&] {
    result = solve_ptychography(held.optics, recording, request, session.controls());
  });
  return result;
}

Scene make_scene(Image object, Image probe, const Positions& positions, const Eigen::ArrayXd& gain,
                 const RealImage& background) {
  Scene scene{std::move(object), Point::Zero(),    std::move(probe), {}, {},
              gain.sqrt(),       background.sqrt()};
  scene.place(positions);
  return scene;
}

Array<float> predict(const HeldOptics& held, const Scene& scene, bool centered,
                     const Settings& settings) {
  Array<float> frames({scene.frames(), scene.rows(), scene.cols()});
  float* values = frames.mutable_data();
  Session(settings).run(work_of(held.optics, scene.frames()),
                        [&] { predict_frames(held.optics, scene, centered, values); });
  return frames;
}

// Pickles a struct as the tuple of references that `fields` makes of it.
template <class T, class Fields>
auto pickled(Fields fields) {
  return py::pickle(
      [fields](T& self) {
        return std::apply([](const auto&... field) { return py::make_tuple(field...); },
                          fields(self));
      },
      [fields](const py::tuple& state) {
        T self{};
        size_t i = 0;
        std::apply(
            [&](auto&... field) {
              ((field = state[i++].cast<std::remove_reference_t<decltype(field)>>()), ...);
            },
            fields(self));
        return self;
      });
}

void bind_passes(py::module_& module) {
  py::native_enum<Stepping>(module, "Stepping", "enum.Enum")
      .value("NONE", Stepping::kNone)
      .value("SHUFFLED", Stepping::kShuffled)
      .value("OUTWARD", Stepping::kOutward)
      .finalize();
  py::class_<FrameBlock>(module, "FrameBlock")
      .def(py::init<py::array, std::optional<py::array_t<bool>>>(), "values"_a, "observed"_a);
  py::class_<Scene>(module, "Scene")
      .def(py::init(&make_scene), "object"_a, "probe"_a, "positions"_a, "gain"_a, "background"_a)
      .def_readonly("object", &Scene::object)
      .def_readonly("origin", &Scene::origin)
      .def_readonly("probe", &Scene::probe)
      .def_readonly("amplitude_gain", &Scene::gain)
      .def_readonly("haze", &Scene::haze)
      .def_property_readonly("positions", &Scene::positions)
      .def(pickled<Scene>([](Scene& s) {
        return std::tie(s.object, s.origin, s.probe, s.corners, s.offsets, s.gain, s.haze);
      }));
  py::class_<ChunkPass>(module, "ChunkPass").def(pickled<ChunkPass>([](ChunkPass& c) {
    Wanted& w = c.pass.wanted;
    return std::tie(c.scene, c.detector.valid, c.detector.scale, c.detector.center, w.object,
                    w.probe, w.positions, w.haze, c.pass.stepping, c.pass.seed, c.pass.precise,
                    c.pass.limit, c.pass.least_light);
  }));
  py::class_<Tally>(module, "ScanTally").def(pickled<Tally>([](Tally& t) {
    return std::tie(t.sums, t.frames.loss, t.frames.misfit, t.frames.light, t.frames.pixels);
  }));
  module.def("sweep_chunk", sweep_chunk, "optics"_a, "job"_a, "block"_a, "settings"_a);
  module.def("predict_frames", predict, "optics"_a, "scene"_a, "centered"_a, "settings"_a);
}

void bind_solver(py::module_& module) {
  using Request = PtychographyRequest;
  using Result = PtychographyResult;
  using Flag = std::optional<bool>;
  py::native_enum<Geometry>(module, "ScanGeometry", "enum.Enum")
      .value("FAR_FIELD", Geometry::kFarField)
      .value("NEAR_FIELD", Geometry::kNearField)
      .value("FOURIER", Geometry::kFourier)
      .finalize();
  py::class_<Request>(module, "PtychographyRequest")
      .def(py::init<Geometry, Positions, ImageOf<std::uint8_t>, Image, Image, Point, LightMap,
                    Eigen::ArrayXd, RealImage, Index, Flag, Flag, Flag>(),
           "geometry"_a, "positions"_a, "valid"_a, "probe"_a, "object"_a, "origin"_a, "aperture"_a,
           "gain"_a, "background"_a, "modes"_a, "fits_positions"_a, "fits_gains"_a,
           "fits_background"_a);
  py::class_<Result>(module, "PtychographyResult")
      .def_readonly("report", &Result::report)
      .def_readonly("scene", &Result::scene)
      .def_readonly("nominal", &Result::nominal)
      .def_readonly("illumination", &Result::illumination)
      .def_readonly("valid", &Result::valid)
      .def_readonly("centered", &Result::centered)
      .def_property_readonly("error", [](const Result& r) { return r.audit.error; })
      .def_property_readonly("halves", [](const Result& r) {
        return std::pair(r.audit.halves[0], r.audit.halves[1]);
      });
  module.def("solve_ptychography", solve, "optics"_a, "source"_a, "batch"_a, "bounds"_a,
             "request"_a, "settings"_a);
}

}  // namespace
}  // namespace imaging

void bind_ptychography(py::module_& module) {
  imaging::bind_passes(module);
  imaging::bind_solver(module);
}

}  // namespace ff
