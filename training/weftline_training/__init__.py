"""The workstation side: data sets, methods, evaluation and reports."""
