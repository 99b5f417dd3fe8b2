"""Whether this machine has a GPU that torch can use."""

import warnings


def card_problem() -> str | None:
    """Why torch cannot compute on a GPU here, as a clause, or None if it can. This imports torch.

    `torch.cuda.is_available()` is also true of a card that is full, or that this build of torch has
    no code for. So a tiny sum is tried.
    """
    import torch

    with warnings.catch_warnings(action="ignore"):  # torch warns of the same, over many lines
        if not torch.cuda.is_available():
            why = "finds no GPU" if torch.backends.cuda.is_built() else "was built without CUDA"
            return f"torch {torch.__version__} {why}"
        try:
            total = torch.arange(4, device="cuda").sum().item()
        except Exception as error:  # its type depends on how far CUDA's start got
            return f"torch {torch.__version__} cannot use the GPU ({first_line(error)})"
    return None if total == 6 else "the GPU gets a small sum wrong"


def first_line(error: Exception) -> str:
    """CUDA's and Triton's errors run to many lines."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
