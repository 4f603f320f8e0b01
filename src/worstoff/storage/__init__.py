"""The model file: one zip of a JSON manifest, numeric arrays and LightGBM's text."""

from worstoff.storage.model_file import load, load_with_notes, save

__all__ = ["load", "load_with_notes", "save"]
