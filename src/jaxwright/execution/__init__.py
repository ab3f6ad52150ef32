"""Carries out a plan, and looks after the downloads and Bazel state that this needs."""
