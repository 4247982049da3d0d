"""Approvals, masking, legal holds and retention."""
