#include "problems/ptychography/refit.hpp"

#include "kernels/table.hpp"
#include "problems/ptychography/curvature.hpp"
#include "problems/ptychography/gauge.hpp"
#include "problems/ptychography/settling.hpp"
#include "solve/descend.hpp"

namespace ff::imaging {
namespace {

// Below this misfit the rounding of single precision, 3e-7, begins to mislead the descent.
constexpr double kSinglePrecisionMisfit = 1e-5;

constexpr Index kLeastSpan = 3;
// A short descent gains nothing from more than a few past steps, and each costs a tenth of a pass.
constexpr Index kLongDescent = 20;
constexpr Index kShortMemory = 2;
constexpr Index kLongMemory = 8;

// The unknowns are whitened, and all but the object are changes from where the descent began. The
// object is multiplied by a smooth phase, which the frames determine only weakly and which a step
// in single pixels would therefore take hundreds of iterations to correct.
class SceneProblem final : public Problem {
 public:
  SceneProblem(Scan& scan, const Freedom& freedom, const LightMap& light, Monitor& monitor)
      : Problem(monitor),
        scan_(scan),
        scene_(scan.scene),
        freedom_(freedom),
        probe_(scene_.probe),
        offsets_(scene_.offsets),
        gain_(scene_.gain),
        haze_(scene_.haze) {
    if (freedom.object) {
      object_scales_ = object_scales(light);
      pyramid_ = smooth_phase_scales(scan, light);
    }
    if (freedom.probe) probe_scales_ = probe_scales(scan);
    if (freedom.positions) position_scales_ = position_scales(scan);
    if (freedom.gains) gain_scales_ = log_gain_scales(scan);
    if (freedom.haze == Haze::kMap) haze_scales_ = haze_curvature(scan).rsqrt();
    if (freedom.haze == Haze::kUniform) {
      haze_scales_.setConstant(1, 1, 1 / std::sqrt(haze_curvature(scan).sum()));
    }
    at_phase_ = 2 * object_scales_.size();
    at_probe_ = at_phase_ + pyramid_.size();
    at_positions_ = at_probe_ + 2 * probe_scales_.radial.size();
    at_gains_ = at_positions_ + position_scales_.size();
    at_haze_ = at_gains_ + gain_scales_.size();
  }

  Vector start() const {
    Vector x = Vector::Zero(at_haze_ + haze_scales_.size());
    if (freedom_.object) {
      Image::Map(reinterpret_cast<Complex*>(x.data()), scene_.object.rows(), scene_.object.cols()) =
          scene_.object * object_scales_.cast<double>().inverse();
    }
    return x;
  }

  void set_scene(const Vector& x) {
    if (freedom_.object) {
      phase_ = pyramid_.field(x.data() + at_phase_);
      for_each_turn(x, [&](const Turn& turn, Index first) {
        kernels().turn.apply(turn, reinterpret_cast<double*>(scene_.object.data() + first));
      });
    }
    if (freedom_.probe) {
      const auto change = [&](Index part) {
        return RealImage::Map(x.data() + at_probe_ + part * probe_.size(), probe_.rows(),
                              probe_.cols());
      };
      scene_.probe =
          probe_ + probe_scales_.radial * change(0) + probe_scales_.tangential * change(1);
    }
    if (freedom_.positions) {
      const auto change = Positions::Map(x.data() + at_positions_, scene_.frames(), 2);
      scene_.offsets = offsets_ + change * position_scales_;
    }
    if (freedom_.gains) {
      scene_.gain = gain_ * (gain_scales_ * x.segment(at_gains_, scene_.frames()).array()).exp();
    }
    if (freedom_.haze == Haze::kUniform) scene_.haze = haze_ + haze_scales_(0) * x[at_haze_];
    if (freedom_.haze == Haze::kMap) {
      scene_.haze =
          haze_ + haze_scales_ * RealImage::Map(x.data() + at_haze_, haze_.rows(), haze_.cols());
    }
  }

  Value evaluate(const Vector& x, Vector& gradient) override {
    set_scene(x);
    scan_.sweep(
        {freedom_.object, freedom_.probe, freedom_.positions, freedom_.haze != Haze::kFixed},
        tally_);
    gradient.resize(x.size());
    pull_back_tally(x, gradient);
    return {scan_.sums.loss.sum(), scan_.misfit()};
  }

  std::vector<Vector> snapshot(const Vector&) const override { return snapshot_of(scan_); }

  bool is_too_rough(const Vector&, double misfit, bool) const override {
    return !scan_.style.precise && misfit < kSinglePrecisionMisfit;
  }
  void sharpen(const Vector&) override { scan_.style.precise = true; }

 private:
  template <class Body>
  void for_each_turn(const Vector& x, const Body& body) const {
    parallel_ranges(object_scales_.size(), kVectorGrain / 2, [&](Range range) {
      const Index first = range.begin;
      body(Turn{x.data() + 2 * first, object_scales_.data() + first, phase_.data() + first,
                range.size()},
           first);
    });
  }

  void pull_back_tally(const Vector& x, Vector& gradient) {
    const Scene& slopes = tally_.sums;
    if (freedom_.object) {
      // Each phase is read before its gradient is written over it.
      for_each_turn(x, [&](const Turn& turn, Index first) {
        kernels().turn.pull_back(turn,
                                 reinterpret_cast<const double*>(slopes.object.data() + first),
                                 gradient.data() + 2 * first, phase_.data() + first);
      });
      pyramid_.pull_back(phase_, gradient.data() + at_phase_);
    }
    if (freedom_.probe) {
      double* target = gradient.data() + at_probe_;
      for (const Image* scale : {&probe_scales_.radial, &probe_scales_.tangential}) {
        RealImage::Map(target, probe_.rows(), probe_.cols()) =
            scale->real() * slopes.probe.real() + scale->imag() * slopes.probe.imag();
        target += probe_.size();
      }
    }
    if (freedom_.positions) {
      Positions::Map(gradient.data() + at_positions_, scene_.frames(), 2) =
          slopes.offsets * position_scales_;
    }
    if (freedom_.gains) gradient.segment(at_gains_, scene_.frames()) = gain_scales_ * slopes.gain;
    if (freedom_.haze == Haze::kUniform) gradient[at_haze_] = haze_scales_(0) * slopes.haze.sum();
    if (freedom_.haze == Haze::kMap) {
      RealImage::Map(gradient.data() + at_haze_, haze_.rows(), haze_.cols()) =
          haze_scales_ * slopes.haze;
    }
  }

  Scan& scan_;
  Scene& scene_;
  Freedom freedom_;
  // Where the descent began.
  Image probe_;
  Positions offsets_;
  Eigen::ArrayXd gain_;
  RealImage haze_;
  // Each is empty if its part is fixed.
  LightMap object_scales_;
  Pyramid pyramid_;
  ProbeScales probe_scales_;
  Positions position_scales_;
  Eigen::ArrayXd gain_scales_;
  RealImage haze_scales_;
  Index at_phase_, at_probe_, at_positions_, at_gains_, at_haze_;  // in x

  LightMap phase_;
  Tally tally_;
};

}  // namespace

std::vector<Vector> snapshot_of(const Scan& scan) {
  const Scene& scene = scan.scene;
  const Detector& detector = scan.instrument->detector;
  const Image probe =
      with_carrier(scene.probe, scene.rows(), -detector.center) / std::sqrt(detector.scale);
  const auto flat = [](const Image& image) -> Vector {
    return Vector::Map(reinterpret_cast<const double*>(image.data()), 2 * image.size());
  };
  Vector box(4);
  box << scene.origin[0], scene.origin[1], scene.object.rows(), scene.object.cols();
  return {flat(scene.object), flat(probe), box};
}

bool refit(Scan& scan, const Freedom& freedom, Index iterations, Monitor& monitor, double error) {
  if (!monitor.may_continue()) return false;
  const LightMap light = freedom.object ? scan.scene.illumination() : LightMap();
  SceneProblem problem(scan, freedom, light, monitor);
  // A descent that has taken long is slow: it is watched for longer, and given more memory.
  const Index so_far = monitor.iterations();
  Settling settling(light, std::max(kLeastSpan, so_far / kSpansInDescent), error);
  const Index memory = so_far < kLongDescent ? kShortMemory : kLongMemory;
  FrameSums accepted = scan.sums;
  bool at_rest = false;
  const Descent descent{
      .goal = {.residual = monitor.controls().tol / 4, .iterations = iterations, .memory = memory},
      .inverse_curvature = 0.5,
      .finished = [&](const Vector&, const Value&) {
        accepted = scan.sums;
        at_rest = settling.has_settled(scan.scene.object, scan.noise());
        return at_rest;
      }};
  Vector x = problem.start();
  const Outcome outcome = descend(problem, x, descent);
  problem.set_scene(x);
  scan.sums = accepted;
  if (freedom.positions) scan.scene.place(scan.scene.positions());
  return at_rest || outcome.settled;
}

}  // namespace ff::imaging
