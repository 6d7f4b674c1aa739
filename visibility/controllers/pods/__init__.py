"""Carries out, for each group of pods, the steps that jobframework/pods decides on."""
