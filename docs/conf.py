"""Build the manual with: sphinx-build -W docs docs/_build"""

import skreject

project = "skreject"
release = skreject.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3
default_role = "literal"
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator"}
numpydoc_show_class_members = False
html_theme_options = {
    "description": "Let any scikit-learn classifier decline to answer."
}


def skip_routing_methods(app: object, what: str, name: str, *_: object) -> bool | None:
    """Leave out scikit-learn's routing methods, which link into its own manual."""
    return True if name.endswith(("_request", "_routing")) else None


def setup(app: object) -> None:
    app.connect("autodoc-skip-member", skip_routing_methods)
