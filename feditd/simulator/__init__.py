"""A seeded synthetic company: the demo, the starter model's data, and load for benchmarks."""

from feditd.simulator.company import Company, Plan, simulate
from feditd.simulator.scenarios import SCENARIOS

__all__ = ["SCENARIOS", "Company", "Plan", "simulate"]
