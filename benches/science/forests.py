"""How well a table of numbers tells the classes apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from lcembed.sklearn import StackedClassifier, evaluate
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score, balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

# A forest works in float32.
LARGEST = 1e30


@dataclass(frozen=True)
class Forests:
    trees: int
    seeds: int

    def forest(self, seed: int) -> Any:
        return RandomForestClassifier(self.trees, class_weight="balanced", random_state=seed)

    def score(self, numbers: Any, labels: Any) -> tuple[float, float]:
        """The balanced accuracy in %, and the average precision for tidal disruptions; each the mean over the seeds."""
        numbers, classes, scores = np.clip(np.asarray(numbers, float), -LARGEST, LARGEST), np.unique(labels), []
        for seed in range(self.seeds):
            folds = StratifiedKFold(5, shuffle=True, random_state=seed)
            chances = cross_val_predict(self.forest(seed), numbers, labels, cv=folds, method="predict_proba")
            accuracy = 100 * balanced_accuracy_score(labels, classes[chances.argmax(axis=1)])
            is_tde = classes == "TDE"
            precision = average_precision_score(labels == "TDE", chances[:, is_tde]) if is_tde.any() else np.nan
            scores.append((accuracy, precision))
        accuracy, precision = np.mean(scores, axis=0)
        return float(accuracy), float(precision)

    def with_network(self, table: Any, labels: Any) -> str:
        """The balanced accuracy of the columns, of those with the embedding, and of the embedding; for one seed."""
        found = evaluate(table.reset_index(drop=True), labels, StackedClassifier(forest=self.forest(0)), quiet=True)
        return "; ".join(f"{100 * x:.1f}" for x in (found.without_network, found.with_network, found.network_alone))


def columns(table: Any) -> Any:
    """The numbers that `--features` adds."""
    return table.filter(regex="^(period|f_)")
