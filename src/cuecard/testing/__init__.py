"""Test an agent or a bot without a provider."""

from cuecard.models.scripted import ScriptedModel, call

__all__ = ["ScriptedModel", "call"]
