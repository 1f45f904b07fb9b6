"""The slow loop: summaries of batches, and the windows, drift and calibration that follow from them."""
