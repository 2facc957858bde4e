"""All tuning policy. Nothing here changes a model by more than `tol`: it only decides the speed."""
