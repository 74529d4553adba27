"""A benchmark run: for each task of a scenario, learn, evaluate and record."""

from jcil.experiment.run import run_experiment

__all__ = ["run_experiment"]
