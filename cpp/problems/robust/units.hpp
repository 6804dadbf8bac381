// Rows or columns in very different units. Limits and steps assume entries of one size, so such
// lines are given gains of their own.
#pragma once

#include "problems/robust/robust.hpp"

namespace ff {

// The size of a line is the magnitude that this share of its entries exceed: 0.52 deviations.
constexpr double kAboveSize = 0.6;

// Gains that bring sizes within a factor of 2 of `usual`.
Vector gains_towards(double usual, const Vector& sizes);

// From the sizes of the entries. Call it at rank 0.
void even_out_entries(Separation& job, FeatureAxis features);

// The noise may be more even than the entries were. Gives back as much of the gains as the misfits
// show to be needless, and returns whether there was any.
bool even_out_noise(Separation& job);

// Of the noise in the user's units, over that here.
double noise_unit(const Separation& job);

}  // namespace ff
