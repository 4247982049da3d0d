"""From scores to findings, incidents and the SOC's feeds."""
