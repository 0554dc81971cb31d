"""One file for each tab, and the parts that the three generating tabs share.

- `tab.py` lays a tab out, and reads and sets its controls.
- `tab_controller.py` turns each of its events into a change of state.
- `tab_session.py` starts the jobs that the state asks for.
- `display.py` turns the state into views.
"""
