"""Cross-validated searches whose fits share kernel values and solutions."""
