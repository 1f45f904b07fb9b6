"""Fitting an app's models to labelled examples."""
