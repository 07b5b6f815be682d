"""The interpreter of run_code. It uses only what even python3-minimal has."""
