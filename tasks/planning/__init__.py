"""What a run will cost, worked out before it starts. docs/scaling.md states the model."""
