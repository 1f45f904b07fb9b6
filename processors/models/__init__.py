"""The deciders that run locally, and the ONNX models that they load."""
