"""Monitoring over time: batch summaries, and the windows, drift alarms and calibration that are built from them."""
