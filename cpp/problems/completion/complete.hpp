// Matrix completion.
#pragma once

#include "problems/completion/beliefs.hpp"
#include "problems/completion/wild_cells.hpp"

namespace ff {

struct CompletionResult : MatrixResult {
  Beliefs beliefs;
  std::vector<WildCell> rejected;
};

// Rescales the samples, and removes the wild cells. With `psd` they must hold both triangles.
// Only the automatic method reads the covariates.
CompletionResult complete(Samples& samples, const MatrixRequest& request,
                          const Covariates& covariates = {});

struct NewRows {
  FittedSide beliefs;
  Factors factors;      // with the `right` and `col_offset` that were given
  double residual = 0;  // relative
  std::vector<WildCell> rejected;
};

// Fits the rows of `samples` under the prior of the old ones, with the columns held fixed. Of
// `columns` it reads `right` and `col_offset`, which belong to those beliefs. It changes the
// samples as `complete` does, and removes those in columns that had no entries. The rows'
// features may be empty.
NewRows fold_in(Samples& samples, Beliefs beliefs, Factors columns, const Matrix& features = {});

}  // namespace ff
