"""The public solvers. Each checks its input, calls the core once, and builds a fit."""
