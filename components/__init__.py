"""All that people touch: the command line, the Gradio page and its server. All internal.

The inputs are Gradio components. Everything that shows a run is a *view*: a `gr.HTML` that the
browser fills by pulling from the visitor's session. docs/explanation/page.md says why.
"""
