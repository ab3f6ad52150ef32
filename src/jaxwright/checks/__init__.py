"""`audit`, `smoke` and `doctor`, their probes, and the report that they share."""
