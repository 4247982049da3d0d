"""The housekeeping role."""
