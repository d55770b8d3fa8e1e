"""The parts of build_speed.py."""
