"""Kernel machines that learn when to reject."""

from skreject.svm._double_hinge import DoubleHingeSVM
from skreject.svm._rejection import KernelRejectionSVM
from skreject.svm._tuned import KernelRejectionSVMCV

__all__ = ["DoubleHingeSVM", "KernelRejectionSVM", "KernelRejectionSVMCV"]
