"""Tools that understand code. Each runs a program that can read, and do nothing else."""
