"""Tell every observer of an event, through one pluggy manager."""

import logging
from typing import Any

import pluggy

from registry_core.errors import PluginError, blaming
from registry_core.registry.discovery import plugins_of
from registry_core.registry.kinds import EVENT
from registry_core.registry.plugins import PROJECT, Plugin

log = logging.getLogger(__name__)

hookspec = pluggy.HookspecMarker(PROJECT)


class Events:
    """An implementation takes any of its event's arguments, as `run_finished(results)` does."""

    @hookspec
    def dataset_prepared(self, dataset: Any) -> None:
        """`prepare` is about to return this `rc.Dataset`, new or reused."""

    @hookspec
    def run_started(self, experiment: Any) -> None:
        """The target of this `rc.Experiment` is about to be called."""

    @hookspec
    def run_finished(self, experiment: Any, results: Any) -> None:
        """The target has returned `results`."""


EVENTS = tuple(name for name in vars(Events) if not name.startswith("_"))


def emit(event: str, **arguments: object) -> None:
    if not (observers := plugins_of(EVENT)):
        return
    manager = _manager()
    for plugin in observers:
        try:
            source = check_observer(plugin)
        except PluginError as error:
            log.warning("%s", error)  # A broken observer must not stop the work that it watches.
            continue
        if not manager.is_registered(source):
            manager.register(source, str(id(source)))
    with blaming("A plugin", f"in the event {event}"):
        getattr(manager.hook, event)(**arguments)


def check_observer(plugin: Plugin) -> object:
    """The object that holds the plugin's hooks, which must fit the events."""
    with plugin.loading():
        source = plugin.load()
        manager = _manager()
        manager.register(source)
        if not any(getattr(manager.hook, event).get_hookimpls() for event in EVENTS):
            raise PluginError(f"it has none of {', '.join(EVENTS)} marked with @rc.hookimpl.")
    return source


def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager(PROJECT)
    manager.add_hookspecs(Events)
    return manager
