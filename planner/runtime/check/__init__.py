"""Running a plan beside its model as imported, to find the first tensor that differs."""
