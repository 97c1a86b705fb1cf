"""Ways to grade and rank patches, each behind `Verifier`."""

from importlib.metadata import entry_points

from patchjury.core.discovery import offered
from patchjury.core.errors import InputError
from patchjury.verifiers.base import Case, Ranking, Verifier

__all__ = ["Case", "Ranking", "Verifier", "find_verifier"]


def find_verifier(name: str) -> type[Verifier]:
    built_in: dict[str, type[Verifier]] = offered(__name__)
    if name in built_in:
        return built_in[name]
    if name not in (others := entry_points(group=__name__)).names:
        raise InputError(f"There is no verifier named {name}. Choose from {', '.join([*built_in, *others.names])}.")
    point = others[name]
    try:
        found = point.load()
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot load the verifier {name} from {point.value}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Verifier)):
        raise InputError(f"{point.value} is not a subclass of patchjury.verifiers.Verifier.")
    return found
