"""The forms in which a report is presented. Each is a function from the report to text."""
