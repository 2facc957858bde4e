"""The only source of kernel values: for fitting, calibration and prediction alike."""
