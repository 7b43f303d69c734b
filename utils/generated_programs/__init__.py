"""Random tensor programs, compared with the float64 reference."""
