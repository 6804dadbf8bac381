// Rows or columns in very different units. Limits and steps assume entries of one size, so such
// lines are given gains of their own.
#pragma once

#include "problems/robust/separation.hpp"

namespace ff {

// The size of a line is the magnitude that this share of its entries exceed, which for normal
// entries is kNormalSize deviations.
constexpr double kAboveSize = 0.6, kNormalSize = 0.52;

// Sets the gain that makes a typical entry 1, and for low counts the least limit. Returns false if
// every entry is zero.
bool choose_unit(Separation& job);

// Gains that bring sizes within a factor of 2 of `usual`.
Vector gains_towards(double usual, const Vector& sizes);

// From the sizes of the entries. Call it at rank 0.
void even_out_entries(Separation& job);

// The noise may be more even than the entries were. Gives back as much of the gains as the misfits
// show to be needless, and returns whether there was any.
bool even_out_noise(Separation& job);

// Of the noise in the user's units, over that here.
double noise_unit(const Separation& job);

}  // namespace ff
