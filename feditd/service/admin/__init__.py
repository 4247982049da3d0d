"""What operators' commands do to a site."""
