"""What shows a run. Each view has its template, and any Python, style and script, by one name.

A template escapes all that it is given, except the HTML of another, which it marks `safe`.
"""
