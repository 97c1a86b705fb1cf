"""Ways to grade and rank patches, each behind `Verifier`."""

from importlib.metadata import EntryPoint, entry_points

from patchjury.core.errors import InputError
from patchjury.verifiers.base import Case, Ranking, Verifier

__all__ = ["Case", "Ranking", "Verifier", "find_verifier"]

GROUP = "patchjury.verifiers"
BUILT_IN = {
    "jury": "jury:Jury",
    "rubric": "rubric:RubricVerifier",
    "paper": "rubric:Paper",
    "blind-rubric": "rubric:BlindRubric",
    "consensus": "consensus:Consensus",
    "classifier": "classifier:Classifier",
    "similarity": "similarity:Similarity",
    "tests": "generated_tests:GeneratedTests",
    "hybrid": "hybrid:Hybrid",
    "none": "unverified:Unverified",
}


def find_verifier(name: str) -> type[Verifier]:
    if name in BUILT_IN:
        point = EntryPoint(name, f"{GROUP}.{BUILT_IN[name]}", GROUP)
    elif name in (others := entry_points(group=GROUP)).names:
        point = others[name]
    else:
        raise InputError(f"There is no verifier named {name}. Choose from {', '.join([*BUILT_IN, *others.names])}.")
    try:
        found = point.load()
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot load the verifier {name} from {point.value}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Verifier)):
        raise InputError(f"{point.value} is not a subclass of patchjury.verifiers.Verifier.")
    return found
