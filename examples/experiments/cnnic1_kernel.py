"""CNNIC, claim 1. Sliding a network over patches beats showing it the whole image once.

The deeper kernel has one more convolution at the front, as CNNIC-3 has over CNNIC-2. The report's
errors for those two are 0.33% and 0.37%.
"""

import setups
from experiment import Experiment, Less, Results
from measures import errors, parameters
from runner import main


def design(scale: str) -> Experiment:
    cnnic = setups.cnnic(scale)
    (first,), second = cnnic.recipe.model_options["stages"]
    return Experiment(
        "CNNIC beats its own kernel network on the whole image, and a deeper kernel does better",
        arms={
            "kernel alone": setups.kernel_alone(scale),
            "CNNIC": cnnic,
            "deeper kernel": cnnic.with_model(stages=[[first // 2, first], second]),
        },
        measures=[errors, parameters],
        predictions=predictions,
    )


def predictions(results: Results) -> dict[str, Less]:
    cnnic = results["CNNIC", "test error"]
    return {
        "CNNIC beats its kernel alone": Less(cnnic, results["kernel alone", "test error"]),
        "A deeper kernel does better": Less(results["deeper kernel", "test error"], cnnic),
    }


if __name__ == "__main__":
    main(design)
