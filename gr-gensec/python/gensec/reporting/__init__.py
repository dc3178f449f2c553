"""Presents results: the terminal's report, the HTML report, and the data model of the live dashboard."""
