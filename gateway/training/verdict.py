"""What the user is told of a finished model."""

from gateway.core.errors import InputError
from gateway.density.model import Model
from gateway.training.train import Outcome

# Errors, as shares of the density.
_USELESS, _WORTH_SAYING = 0.02, 1e-4


def refuse_useless(outcome: Outcome) -> None:
    error = outcome.file.model.uncertainty.fit
    if error > _USELESS:
        raise InputError(
            f"the best model is {error:.1%} off, too much to meter with, so it was not written. "
            "Narrow the ranges, or check the table's rows and add more between them"
        )


def verdict(outcome: Outcome, name: str) -> str:
    model, quadratic = outcome.errors, outcome.quadratic_errors
    definition = outcome.file.model
    lines = [Model(definition, name).summary]
    if not outcome.study.folds:
        lines.append(
            f"{len(outcome.study.fitted)} rows are too few for an SVR, so the model is the "
            f"quadratic alone. Its largest error is {outcome.largest_on_rows * 1e6:.0f} ppm."
        )
    else:
        lines += [
            f"Error in ppm on {len(model.each)} held-out rows, unseen by the fit and the search:",
            f"{'largest':>28}{'RMS':>10}",
            f"  model           {model.largest:10.1f}{model.rms:10.1f}",
            f"  quadratic alone {quadratic.largest:10.1f}{quadratic.rms:10.1f}",
            f"The largest error on all {len(outcome.all_errors.each)} rows is "
            f"{outcome.all_errors.largest:.1f} ppm.",
        ]
        if outcome.fit.svr is None:
            lines.append(
                "No SVR did clearly better than the quadratic, so the model is the quadratic "
                "alone. That is usual when the rows' scatter is larger than what a quadratic "
                "misses."
            )
        elif model.rms > quadratic.rms or model.largest > quadratic.largest:
            lines.append(
                "Warning: on these rows the model is worse than its quadratic. Look at the figure; "
                "add rows or check the outliers, and train again before you rely on it."
            )
    lines += [
        f"No row tests the model between the table's {input_}s. It may be {ppm:.0f} ppm "
        f"further off there, and counts that. To lower it, add rows at another {input_}."
        for input_, ppm in outcome.between.items()
        if ppm / 1e6 > max(outcome.largest_on_rows, _WORTH_SAYING)
    ]
    lines.append(
        f"The source's own uncertainty is taken as {definition.uncertainty.source * 100:g} %. "
        "--uncertainty states another."
    )
    return "\n".join(lines)
