"""One solver for the dual problem of every kernel SVM. It knows nothing of labels, C or nu."""
