"""Places the pods that must move, as kube-scheduler's filters would.

The scheduler may take any node that passes its filters, and pods reach it in no fixed order. So
one placement says little, and there are three answers:

- every trial placed every pod (`trial.py`): nothing to report
- no placement can exist, by counting or by a full search (`proofs.py`): a blocker
- anything between: it depends on the order

`fit.py` gives those answers, about a `Move` (`move.py`). Trials pick nodes by the scheduler's
default scores (`scores.py`); proofs assume nothing of them. Preemption is not modelled.
"""
