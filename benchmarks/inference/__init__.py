"""The parts of inference_speed.py."""
