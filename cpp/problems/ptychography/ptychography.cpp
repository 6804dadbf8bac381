#include "problems/ptychography/ptychography.hpp"

#include "problems/ptychography/gauge.hpp"
#include "problems/ptychography/probes.hpp"
#include "problems/ptychography/start.hpp"
#include "problems/ptychography/survey.hpp"
#include "problems/ptychography/vortices.hpp"

namespace ff::imaging {
namespace {

constexpr Index kSurveyFrames = 64;
constexpr Index kOpeningPasses = 3;
// Until there are residuals to go by, Huber's limit is this times the mean frame's peak amplitude.
constexpr double kOpeningLimit = 2;
// A fit to noise can improve for ever. One that predicts nothing after this long is given up.
constexpr Index kIterationsToShowSkill = 150;
// After this long, an audit is cheap beside the next round, which its error may cut short.
constexpr Index kIterationsToAudit = 80;
// An object may have vortices of its own, so their removal must pay, and is tried only so often.
constexpr double kUnwoundShare = 0.98;
constexpr int kFailedUnwindings = 3;

Scene given_scene(const PtychographyRequest& request) {
  Scene scene{.object = request.object,
              .origin = request.origin,
              .probe = request.probe,
              .corners = {},
              .offsets = {},
              .gain = request.gain.sqrt(),
              .haze = request.background.sqrt()};
  if (scene.object.size() == 0) scene.object = Image::Ones(1, 1);
  scene.place(request.positions);
  return scene;
}

// From the user's units to the detector's, or back.
void convert(Scene& scene, const Detector& detector, Geometry geometry, int direction) {
  const double factor = std::pow(detector.scale, 0.5 * direction);
  scene.probe = with_carrier(scene.probe, scene.rows(), direction * detector.center);
  (geometry == Geometry::kFourier ? scene.object : scene.probe) *= factor;
  scene.haze = factor * scene.haze.abs();
}

// Takes the scene from a guess to where descent can begin.
Orientation open_scan(Scan& scan, bool may_add_haze, Monitor& monitor, Random& random) {
  if (scan.instrument->is_fourier()) {
    scan.measure();  // for the brightness of a clear object
  } else {
    scan.style.limit = kOpeningLimit * std::sqrt(scan.instrument->mean_frame.maxCoeff());
  }
  const Orientation orientation = choose_start(scan, may_add_haze, random);
  for (Index pass = 0; pass < kOpeningPasses && monitor.may_continue(); ++pass) {
    relax(scan, 1, true, random);
    monitor.step(scan.misfit(), [&] { return snapshot_of(scan); });
  }
  return orientation;
}

// Descends from the object without its vortices, and keeps the result if it fits better.
bool unwind(Scan& scan, const Freedom& freedom, Monitor& monitor) {
  std::optional<Image> object = without_vortices(scan.scene);
  if (!object) return false;
  Scan other = scan;
  other.scene.object = std::move(*object);
  refit(other, freedom, kShortestRound, monitor);
  if (!(other.sums.loss.sum() < kUnwoundShare * scan.sums.loss.sum())) return false;
  scan = std::move(other);
  return true;
}

// Descends in rounds until the object has settled and nothing more helps.
void converge(Scan& scan, Freedom& freedom, const Open& open, Monitor& monitor, Random& random) {
  int unwindings_left = scan.instrument->is_fourier() ? 0 : kFailedUnwindings;
  bool has_shown_skill = false;
  double error = 0;  // audited for the coming round
  while (true) {
    fix_gauge(scan);
    limit_residuals(scan);
    const bool settled = refit(scan, freedom, round_length(monitor), monitor, error);
    error = 0;
    drop_faded_haze(scan, freedom);
    if (monitor.halted() || scan.misfit() <= monitor.controls().tol) return;
    if (!has_shown_skill && monitor.iterations() >= kIterationsToShowSkill) {
      if (!(audit(scan, monitor, Random(monitor.controls().seed)).skill > 0)) return;
      has_shown_skill = true;
    }
    if (unwindings_left > 0) {
      if (unwind(scan, freedom, monitor)) continue;
      --unwindings_left;
    }
    if (monitor.halted()) return;
    if (extend_model(scan, freedom, open, monitor, random)) continue;
    if (reject_frames(scan)) continue;
    if (settled) return;
    if (monitor.iterations() >= kIterationsToAudit) {
      error = audit(scan, monitor, Random(monitor.controls().seed)).error;
    }
  }
}

Census census_of(const Scan& scan) {
  const Scene& scene = scan.scene;
  const double probe = scene.modes() * lit_field(scene.probe_power()).sum();
  return {scan.sums.pixels.sum(), 2 * (lit_field(scene.illumination()).sum() + probe)};
}

std::string summary_of(const Scan& scan, const Freedom& freedom, const Orientation& orientation,
                       const PtychographyResult& result, Index faulty_pixels) {
  const Scene& scene = scan.scene;
  std::string text;
  const auto note = [&](bool applies, const std::string& clause) {
    if (applies) text += "; " + clause;
  };
  note(result.centered, "the frames are centred");
  note(orientation.swapped, "the two axes of the positions were swapped");
  note(orientation.rows_reversed, "the scan was reversed along the detector's first axis");
  note(orientation.cols_reversed, "the scan was reversed along the detector's second axis");
  const double moved = std::sqrt((scene.positions() - result.nominal).square().mean());
  note(freedom.positions, format("the positions were refined, by %.2g pixels (rms)", moved));
  note(scene.modes() > 1, format("the probe has %td modes", scene.modes()));
  note(freedom.gains, "each frame's gain was fitted");
  note(freedom.haze != Haze::kFixed, "a background was fitted");
  const Index frames = (scene.gain == 0).count();
  note(frames + faulty_pixels > 0,
       format("%td frames and %td pixels of the detector were set aside", frames, faulty_pixels));
  return text;
}

}  // namespace

PtychographyResult solve_ptychography(const Optics& optics,
                                      std::shared_ptr<const Recording> recording,
                                      const PtychographyRequest& request,
                                      const Controls& controls) {
  Monitor monitor(controls);
  Random random(controls.seed);
  Instrument instrument{Scanner(optics), request.geometry, request.aperture, {request.valid}};
  Scan scan{&instrument, std::move(recording), given_scene(request)};
  Scene& scene = scan.scene;
  survey(instrument, scan.recording->take(spread_frames(scene, kSurveyFrames)));
  convert(scene, instrument.detector, request.geometry, 1);

  const Open open{.positions = !request.fits_positions.has_value(),
                  .gains = !request.fits_gains.has_value(),
                  .haze = !request.fits_background.has_value(),
                  .modes = request.modes == 0};
  Orientation orientation;
  if (request.object.size() == 0) orientation = open_scan(scan, open.haze, monitor, random);
  if (request.object.size() > 0 || monitor.iterations() == 0) scan.measure();
  while (scene.modes() < request.modes) scene.probe = with_another_mode(scene, random);

  Freedom freedom{.object = true,
                  .probe = true,
                  .positions = request.fits_positions.value_or(false),
                  .gains = open.gains && (request.gain != 1 && request.gain != 0).any()};
  if (open.haze && (scene.haze > 0).any()) {
    freedom.haze = (scene.haze == scene.haze(0)).all() ? Haze::kUniform : Haze::kMap;
  }
  const bool has_light = scan.sums.light.sum() > 0;
  if (has_light) {
    scene.gain *= (scan.sums.light > 0).cast<double>();
    converge(scan, freedom, open, monitor, random);
    fix_gauge(scan);
  }

  PtychographyResult result;
  if (has_light && monitor.halt() != Halt::kStopped)
    result.audit = audit(scan, monitor, Random(controls.seed));
  result.nominal = orientation.applied_to(request.positions);
  result.valid = instrument.detector.valid;
  result.centered = (instrument.detector.center != 0).any();
  monitor.count_passes(double(instrument.frames_swept) / scene.frames());
  const Evidence evidence{.misfit = scan.misfit(),
                          .error = result.audit.error,
                          .census = census_of(scan),
                          .groups = count_islands(scene),
                          .skill = result.audit.skill};
  const Advice advice{
      .more_data = "scan with more overlap, more frames or more light",
      .check_model =
          "check that the positions are in object pixels and in the order of the frames"};
  result.report = conclude(
      monitor, evidence, advice,
      format("the object has settled at a misfit of %.3g; expect a relative error near %.2g in the "
             "lit field",
             evidence.misfit, evidence.error));
  result.report.message +=
      summary_of(scan, freedom, orientation, result, (request.valid != result.valid).count());

  if (freedom.gains) {
    const double mean = std::sqrt(scene.gain.square().sum() / (scene.gain != 0).count());
    scene.gain /= mean;
    (instrument.is_fourier() ? scene.object : scene.probe) *= mean;
  }
  result.illumination = scene.illumination();
  result.illumination /= result.illumination.maxCoeff() + 1e-30f;
  convert(scene, instrument.detector, request.geometry, -1);
  result.scene = std::move(scene);
  return result;
}

void predict_frames(const Optics& optics, Scene scene, bool centered, float* intensities) {
  const Detector detector{
      .valid = {}, .center = centered ? Point(scene.rows() / 2, scene.cols() / 2) : Point(0, 0)};
  convert(scene, detector, Geometry::kFarField, 1);
  Scanner(optics).predict(scene, detector, intensities);
}

}  // namespace ff::imaging
