"""Telling rows like the training rows from those that are not."""

from skreject.novelty._detector import NoveltyDetector

__all__ = ["NoveltyDetector"]
