"""Where torch is not installed, as on an Intel Mac, the files that name it are left out."""

import sys
from importlib.metadata import distributions

HAS_TORCH = any(distributions(name="torch"))


class NoTorch:
    """Or `import torch` would find the folder tests/torch, and mislead other libraries."""

    def find_spec(self, name, path, target=None):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'", name=name)


if not HAS_TORCH:
    sys.meta_path.insert(0, NoTorch())


def pytest_ignore_collect(collection_path):
    if HAS_TORCH:
        return None
    names_it = collection_path.suffix == ".py" and b"torch" in collection_path.read_bytes()
    return names_it or collection_path.name == "torch" or None


def pytest_terminal_summary(terminalreporter):
    if not HAS_TORCH:
        terminalreporter.line("torch is not installed, so the files that need it are left out.")
