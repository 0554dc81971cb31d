"""Putting a TeaCache profile to use in the Flow tab, by whichever way it has come."""

from pathlib import Path

from components.controls import Updates, Values, values_after
from components.live.session import Session
from components.state.controls import SentControls
from components.tabs.tab_controller import TabController
from pipelines.teacache import Profile
from pipelines.teacache.profile import calibrated_steps


def use_profile(flow: TabController, session: Session, path: Path, values: Values) -> Updates:
    """Return the updates that set a profile, with its model, its threshold and its steps."""
    tab = flow.tab
    profile = Profile.of(path)
    settings = tab.controls.read(values_after(values, flow.ending_of_example(session, values)))
    if all(entry.name != profile.model for entry in tab.controls.entries):
        profile.require_model(settings["model"])
    entry = tab.controls.entry(profile.model)
    if settings["model"] != entry.name:
        settings = {key: settings[key] for key in tab.kept_by_models}

    threshold = profile.threshold or 0
    settings |= {"model": entry.name, "profile": profile, "teacache": threshold}
    steps = calibrated_steps(path)
    limits = tab.recipe_class.knobs(entry)["steps"].range
    if steps and limits and limits.allows(steps):
        settings["steps"] = steps

    is_shipped = entry.profile is not None and profile == Profile.of(entry.profile)
    whose = "the TeaCache profile that comes with" if is_shipped else "your TeaCache profile of"
    note = f"Using {whose} {entry.name} ({profile.method})."
    if not threshold:
        note += " It recommends no threshold: set one to turn it on."
    updates = flow.set_controls(session, values, settings, SentControls(notes=[note]))
    flow.session_part(session).state.strip_key = "teacache"
    return updates
