"""Models to ship: their stage, their predictions and their ONNX export."""
