"""What `smoke` and `doctor` share: reading an environment, and running probes inside it."""
