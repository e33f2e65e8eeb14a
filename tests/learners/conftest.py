from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from doe_dask.data.study import COMPONENTS, DISPUTE_OUTCOMES


@dataclass
class RStack:
    """The disputes and folds on which R's out-of-fold predictions were made."""

    folder: Path
    table: pd.DataFrame

    @property
    def X(self):
        columns = [f"{name}_{side}" for side in "ab" for name in COMPONENTS]
        return self.table[[*columns, "year"]].to_numpy(float)

    @property
    def y(self):
        return self.table["outcome"].map(DISPUTE_OUTCOMES.classes.index).to_numpy()

    def theirs(self, name):
        predictions = pd.read_csv(self.folder / f"oof_{name}.csv")
        return predictions[[f"pr_{label}" for label in DISPUTE_OUTCOMES.classes]].to_numpy()

    def ours(self, model, X=None):
        folds = PredefinedSplit(self.table["fold"])
        features = self.X if X is None else X
        return cross_val_predict(model, features, self.y, cv=folds, method="predict_proba")

    def loss(self, probabilities):
        return -np.log(probabilities[np.arange(len(self.y)), self.y].clip(1e-14)).mean()


@pytest.fixture(scope="session")
def r_stack(reference_dir):
    return RStack(reference_dir, pd.read_csv(reference_dir / "training.csv"))
