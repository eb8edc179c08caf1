"""What compiled loops are made with. Only the modules in here import numba at once."""


def can_compile() -> bool:
    """Tell whether numba's compiler is switched on. It imports numba, which is slow."""
    from numba import config

    return not config.DISABLE_JIT
