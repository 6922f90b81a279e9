"""NIN, claim 4. A small MLP models a patch better than a linear filter does.

Leaving out the hidden 1×1 layers keeps every receptive field. It does not starve the rival either:
with no narrow layer before its second block, the linear network has more parameters.
"""

import setups
from experiment import Experiment, Less, Results
from measures import errors, parameters
from runner import main


def design(scale: str) -> Experiment:
    nin = setups.nin(scale)
    return Experiment(
        "mlpconv beats a linear convolution of the same receptive field",
        arms={"mlpconv": nin, "linear": nin.with_model(mlpconv=False)},
        measures=[errors, parameters],
        predictions=predictions,
    )


def predictions(results: Results) -> dict[str, Less]:
    mlpconv, linear = results["mlpconv", "test error"], results["linear", "test error"]
    return {"mlpconv beats a linear convolution": Less(mlpconv, linear)}


if __name__ == "__main__":
    main(design)
