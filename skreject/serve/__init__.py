"""Serve a fitted model over HTTP: ``python -m skreject.serve model.pkl``."""

try:
    from skreject.serve._app import make_app
    from skreject.serve._files import load
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"The server needs {error.name}, which comes with the extra 'serve'. In a "
        'clone of skreject, run: pip install ".[serve]"',
        name=error.name,
    ) from None

__all__ = ["load", "make_app"]
