from .auditing import audit as audit
from .fitting import fit as fit
from .predicting import predict as predict
from .predicting import predict_proba as predict_proba
