"""Reading the flows of CICFlowMeter, Zeek and Suricata."""
