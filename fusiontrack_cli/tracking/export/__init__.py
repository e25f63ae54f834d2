"""Tracking given boxes on a CPU, with the frame step exported to ONNX Runtime."""
