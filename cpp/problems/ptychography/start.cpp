#include "problems/ptychography/start.hpp"

#include "problems/ptychography/gauge.hpp"
#include "problems/ptychography/probes.hpp"

namespace ff::imaging {
namespace {

constexpr Index kPilotFrames = 64;

// The stages of the contest: the passes that each entrant gets, and how many go on.
struct Stage {
  Index passes, survivors;
};
constexpr Stage kStages[] = {{2, 10}, {5, 3}, {12, 1}};
// An entrant with this many times the best squared misfit is out at once.
constexpr double kHopeless = 1.5;
// Another orientation than the user's, or a background, must win by this factor.
constexpr double kHandicap = 1.05;
// A given probe is taken as good if it leaves under this share of the frames' variance.
constexpr double kPromisingShare = 0.5;
// The faintest light is this quantile of the mean frame; some of it is left to the object.
constexpr double kFaintestQuantile = 0.1;
constexpr double kHazeShare = 0.9;

struct Entrant {
  Orientation orientation;
  const Image* probe;
  double haze = 0;  // added to the background
  double score = 0;
  Image improved = {};
};

// Reversing both axes gives the twin image with the same frames, except in the near field.
std::vector<Orientation> orientations(Geometry geometry) {
  std::vector<Orientation> all;
  for (int code = 0; code < (geometry == Geometry::kNearField ? 8 : 4); ++code) {
    all.push_back({(code & 1) != 0, (code & 4) != 0, (code & 2) != 0});
  }
  return all;
}

void take_up(Scan& scan, const Entrant& entrant, const Image& probe) {
  scan.scene.probe = probe;
  scan.scene.haze = (scan.scene.haze.square() + entrant.haze).sqrt();
  scan.scene.place(entrant.orientation.applied_to(scan.scene.positions()));
  clear_object(scan);
}

// Scores each by the misfits that its last pass met before correcting them, and sorts.
void race(const Scan& pilot, std::vector<Entrant>& entrants, Index passes, const Random& random) {
  side_by_side(std::ssize(entrants), [&](Index i) {
    Entrant& entrant = entrants[i];
    Scan trial = pilot;
    Random same = random;
    take_up(trial, entrant, *entrant.probe);
    relax(trial, passes, true, same);
    const auto [swapped, rows, cols] = entrant.orientation;
    entrant.score = trial.sums.misfit.sum() * (swapped || rows || cols ? kHandicap : 1);
    if (!std::isfinite(entrant.score)) entrant.score = HUGE_VAL;
    fix_gauge(trial);
    entrant.improved = std::move(trial.scene.probe);
  });
  std::stable_sort(entrants.begin(), entrants.end(),
                   [](const Entrant& a, const Entrant& b) { return a.score < b.score; });
}

Entrant hold_contest(const Scan& pilot, const std::vector<Image>& probes, double haze,
                     const Random& random) {
  std::vector<Entrant> entrants;
  for (const Orientation& orientation : orientations(pilot.instrument->geometry)) {
    for (const Image& probe : probes) entrants.push_back({orientation, &probe, haze});
  }
  for (const Stage& stage : kStages) {
    race(pilot, entrants, stage.passes, random);
    const double cutoff = kHopeless * entrants[0].score;
    std::erase_if(entrants, [&](const Entrant& entrant) { return entrant.score > cutoff; });
    if (std::ssize(entrants) > stage.survivors) entrants.resize(stage.survivors);
    if (entrants.size() == 1) break;
  }
  return entrants[0];
}

// The squared misfit of a scene with no object: the mean frame, for every frame.
double variance_of_frames(Scan pilot) {
  pilot.scene.probe = Image::Zero(pilot.scene.rows(), pilot.scene.cols());
  pilot.scene.offsets = 0;
  pilot.scene.haze = pilot.instrument->mean_frame.sqrt();
  pilot.measure();
  return pilot.sums.misfit.sum();
}

}  // namespace

Positions Orientation::applied_to(Positions positions) const {
  if (swapped) positions.col(0).swap(positions.col(1));
  if (rows_reversed) positions.col(0) *= -1;
  if (cols_reversed) positions.col(1) *= -1;
  return positions;
}

void clear_object(Scan& scan) {
  Scene& scene = scan.scene;
  if (!scan.instrument->is_fourier()) {
    scene.object = 1;
    return;
  }
  // The spectrum of a flat field as bright as the brightest image.
  scene.object = 0;
  const Point last(scene.object.rows() - 1, scene.object.cols() - 1);
  const Point zero = (Point(scene.rows() / 2, scene.cols() / 2) - scene.origin).max(0).min(last);
  const double brightest = (scan.sums.light / scan.sums.pixels.max(1)).maxCoeff();
  scene.object(zero[0], zero[1]) = std::sqrt(brightest * scene.haze.size());
}

void relax(Scan& scan, Index passes, bool move_probe, Random& random) {
  Scene& scene = scan.scene;
  // A spectrum's peak makes the steps on a pupil too uneven.
  const bool fourier = scan.instrument->is_fourier();
  const Wanted wanted{.object = true, .probe = move_probe && !fourier};
  Tally tally;
  for (Index pass = 0; pass < passes; ++pass) {
    scan.sweep(wanted, tally, fourier ? Stepping::kOutward : Stepping::kShuffled, random.bits());
    const FrameList live = scene.live_frames();
    if (live.empty()) return;
    const LightMap light = scene.illumination();
    scene.object += tally.sums.object * (light.cast<double>() + 1e-300).inverse();
    if (wanted.probe) scene.probe += tally.sums.probe / double(live.size());
    if (scan.sums.light.sum() > 0) scene.gain *= (scan.sums.light > 0).cast<double>();
  }
}

Orientation choose_start(Scan& scan, bool may_add_haze, Random& random) {
  const Instrument& instrument = *scan.instrument;
  Scan pilot = scan.subset(central_frames(scan.scene, instrument.geometry, kPilotFrames));
  const double variance = variance_of_frames(pilot);
  std::vector<double> levels(instrument.mean_frame.data(),
                             instrument.mean_frame.data() + instrument.mean_frame.size());
  const bool tries_haze = may_add_haze && instrument.geometry == Geometry::kFarField;
  const double haze = tries_haze ? kHazeShare * quantile(levels, kFaintestQuantile) : 0;
  const RealImage pattern = (instrument.mean_frame - scan.scene.haze.square() - haze).max(0);

  std::vector<Image> given;
  std::vector<Image> guesses;
  Entrant best{.orientation = {}, .probe = nullptr, .score = HUGE_VAL};
  if (scan.scene.probe.size() > 0) {
    given = {scan.scene.probe};
    if (!instrument.is_fourier()) given[0] *= std::sqrt(pattern.sum() / given[0].abs2().sum());
    best = hold_contest(pilot, given, haze, random);
  }
  if (!instrument.is_fourier() && !(best.score < kPromisingShare * variance)) {
    guesses = guess_probes(instrument, pattern, random);
    if (!given.empty()) guesses.push_back(given[0]);
    best = hold_contest(pilot, guesses, haze, random);
  }
  if (haze > 0) {
    const Image probe = best.improved;
    std::vector<Entrant> pair = {{best.orientation, &probe, 0}, {best.orientation, &probe, haze}};
    race(pilot, pair, 3, random);
    best = pair[0].haze > 0 && kHandicap * pair[0].score > pair[1].score ? pair[1] : pair[0];
  }
  take_up(scan, best, best.improved);
  return best.orientation;
}

}  // namespace ff::imaging
