"""Metrics from confusion counts, and their presentation. Accuracies are percentages."""
