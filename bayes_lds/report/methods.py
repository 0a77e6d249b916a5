"""A paragraph for the user's methods section."""

import pandas as pd
import xarray as xr

from bayes_lds.factor.factor_lds import FactorLDS
from bayes_lds.lds.dynamics import Dynamics
from bayes_lds.mispca.mispca import MisPCA
from bayes_lds.mixture.profile_mixture import ProfileMixture
from bayes_lds.model import Model

_DESCRIPTIONS = {
    ProfileMixture: (
        "a mixture of Student-t profile classes whose covariances over the arrays are shrunk "
        "towards a linear dynamical system in time"
    ),
    Dynamics: "a Kalman smoother for each gene, averaged over its learned parameters",
    FactorLDS: "a linear dynamical system whose hidden states drive all genes",
    MisPCA: "misaligned principal component analysis",
    Model: "a baseline method",
}


def _software(result: xr.DataTree) -> str:
    model = Model.from_json(result.attrs["model"])
    description = next(text for kind, text in _DESCRIPTIONS.items() if isinstance(model, kind))
    return f"bayes_lds {result.attrs['library_version']}, using {model}: {description}"


def imputation_methods(result: xr.DataTree, scores: pd.DataFrame | None) -> str:
    imputed, name = (
        result["imputed"],
        str(Model.from_json(result.attrs["model"])).removesuffix("()"),
    )
    counts = imputed.attrs
    text = (
        f"We imputed {counts['n_missing'] - counts['n_unfilled']:,} missing values in "
        f"{imputed.sizes['gene']:,} genes and "
        f"{imputed.sizes['array']:,} arrays with {_software(result)}. Values were modelled on the "
        f"{counts['scale']} scale, and assumed to be missing at random."
    )
    if scores is not None:
        own = scores.loc[[name]].iloc[0]
        text += (
            f" On {own['cells']:,} observed values hidden in the pattern of the real gaps, the "
            f"root mean square error was {own['rmse']:.3g}, and {counts['ci_prob']:.0%} intervals "
            f"held {own['coverage']:.1%} of them."
        )
    return text


def alignment_methods(result: xr.DataTree) -> str:
    aligned = result["aligned"].to_dataset()
    how = (
        "posterior modes, with all shifts summed over"
        if result.attrs["method"] == "bayes"
        else f"estimates of the {result.attrs['method']} method"
    )
    return (
        f"We aligned {aligned['delay'].size:,} {aligned['delay'].dims[0]}s in time with "
        f"{_software(result)}. Values were modelled on the "
        f"{aligned.attrs['scale']} scale. Delays are {how}; only their differences are identified."
    )
