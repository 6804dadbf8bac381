// What a solver has measured about its answer: numbers, with no decision. A solver fills in what it
// knows, and `judge` passes over the rest.
#pragma once

#include <optional>

#include "solve/census.hpp"
#include "solve/reason.hpp"

namespace ff {

// One row, column or entry of the unknown, for a message.
struct Place {
  const char* kind;
  Index index;
};

// The noise that the user declared, and the noise that the misfit shows, in the user's units.
struct DeclaredNoise {
  double declared;
  double found;  // 0 if the fit is exact
};

// What a search from several starts has shown about its best minimum.
struct Recurrence {
  int starts;
  int agreeing;  // independent starts that ended at it
  int needed;    // 1 if its misfit rules out a wrong local minimum
};

struct LineFigure {
  Place line;
  double value;
};

// Rows and columns that meet mostly in outliers.
struct OutlierPatch {
  Index rows, cols;
  double coherence;  // the share of its entries whose signs a matrix of rank one explains
};

// Of a split into low rank and outliers.
struct SplitEvidence {
  double outlier_share = 0;
  std::optional<double> declared_share = {};
  std::optional<OutlierPatch> patch = {};
  std::optional<LineFigure> leverage = {};     // the highest
  std::optional<LineFigure> left_behind = {};  // the misfit of a line, where the rest fit exactly
  std::optional<double> misfit_tails = {};     // over those of normal noise
};

// Another reading of the data, such as a complex signal, and its noise over that of the fit.
struct RivalModel {
  Reason reason;
  double noise_ratio;
};

struct Evidence {
  double misfit = 0;  // relative
  double error = 0;   // the relative error to expect of the answer

  // The pattern of the measurements.
  std::optional<Census> census = {};
  Index groups = 1;                        // parts of the unknown that too few measurements link
  std::optional<Place> undetermined = {};  // a part that no measurement pins down

  bool all_negative = false;  // no intensity is above zero, and some are below

  // The fit.
  bool separated = false;                   // it has run off to where a link saturates
  std::optional<double> least_misfit = {};  // if the best is known, and this is worse
  std::optional<RivalModel> rival_model = {};
  // The measurements that a penalised fit leaves over, from which it has to find the noise.
  std::optional<double> spare_for_noise = {};
  // The size of the negative eigenvalues of a matrix that was declared to have none, if they are
  // beyond its error bars.
  std::optional<double> negative_part = {};
  std::optional<DeclaredNoise> noise = {};
  // The share of the variance of unseen data that the fit predicts, beyond a model of no signal.
  std::optional<double> skill = {};
  std::optional<Recurrence> recurrence = {};
  // Unknowns for each measurement, if the misfit does not rule out a wrong local minimum.
  std::optional<double> crowding = {};
  // The relative distance to another answer that fits as well, as found by rehearsal.
  std::optional<double> rival_distance = {};
  std::optional<SplitEvidence> split = {};
};

}  // namespace ff
