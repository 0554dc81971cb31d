"""What a tab is doing and showing, as named states and their transitions.

This is plain Python: it starts no job, draws nothing, and knows nothing of Gradio.
"""
