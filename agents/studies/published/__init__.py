"""The studies whose results the manual reports."""
