"""The results of `drift`, `evaluate` and `rollout`."""

from iris_service.cli.terminal import MAX_LISTED_ITEMS, print_table, print_text
from iris_service.models.drift.report import ColumnDrift, DriftReport
from iris_service.models.metadata import Evaluation
from iris_service.models.metrics import ClassificationScores
from iris_service.service.rollouts.status import RolloutStatus
from iris_service.training.report.scores import format_scores


def print_drift(report: DriftReport) -> None:
    _print_heading(report)
    columns = sorted(report.features.items(), key=lambda item: (not item[1].drifted, -item[1].score))
    hidden_count = len(columns[MAX_LISTED_ITEMS:])
    columns[MAX_LISTED_ITEMS:] = [("(the prediction)", report.prediction)] if report.prediction else []
    if columns:
        headings = ["Feature", "Drifted", "Largest rise", "Training", "Observed", "Score"]
        print_table(headings, ([name, *_format_column(column)] for name, column in columns), text_column_count=3)
    if hidden_count:
        print_text(f"--json has the other {hidden_count:,} features.")
    print_text(report.reason, "bold")


def print_evaluation(evaluation: Evaluation) -> None:
    _print_heading(evaluation)
    if evaluation.seen_rows:
        print_text(
            f"Rows that equal a training row: {evaluation.seen_rows:,}. "
            "Each was scored by a network that omitted it, or else left out."
        )
    print_table(["", "These rows", "Baseline"], format_scores(evaluation.metrics))
    if isinstance(scores := evaluation.metrics.test, ClassificationScores) and len(scores.classes) <= MAX_LISTED_ITEMS:
        rows = (
            [name, f"{entry.rows:,}", f"{entry.precision:.1%}", f"{entry.recall:.1%}"]
            for name, entry in scores.classes.items()
        )
        print_table(["Class", "Rows", "Precision", "Recall"], rows)
    print_text(evaluation.reason, "bold")


def print_rollout(status: RolloutStatus) -> None:
    if not status.version:
        print_text(f"{status.model} has no rollout.")
        return
    role = f"a canary for {100 * status.share:g}% of the requests" if status.share else "a shadow"
    print_text(f"Version {status.version} of {status.model} has been {role} since {status.started}.", "bold")
    rows = (
        [f"{number} (live)" if number == str(status.live) else number, f"{count:,}", f"{status.errors[number]:,}"]
        for number, count in status.requests.items()
    )
    print_table(["Version", "Requests", "Errors"], rows)
    if status.agreement is not None:
        print_text(f"They agree on {status.agreement:.1%} of {status.compared_rows:,} rows.")
    if status.dropped:
        print_text(f"Dropped requests: {status.dropped:,}")


def _print_heading(result: DriftReport | Evaluation) -> None:
    skipped = f", with {result.skipped:,} skipped" if result.skipped else ""
    print_text(f"Version {result.version} of {result.model}, on {result.rows:,} rows{skipped}", "bold")


def _format_column(column: ColumnDrift) -> list[str]:
    largest = max(column.bins, key=lambda entry: entry.observed - entry.training)
    shares = [largest.name, f"{largest.training:.1%}", f"{largest.observed:.1%}"] if column.score else ["", "", ""]
    return ["yes" if column.drifted else "no", *shares, f"{column.score:.2f}"]
