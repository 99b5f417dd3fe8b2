"""The compiled loops of the operators, for the CPU and the GPU."""
