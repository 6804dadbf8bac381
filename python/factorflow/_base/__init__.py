"""Checks, controls and the machine: what every other part builds on."""
