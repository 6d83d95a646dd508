"""Renders a report for the terminal, or as JSON, JUnit XML, Markdown or HTML."""
