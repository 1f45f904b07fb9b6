"""Commands that fit an app's learned questions, and choose which fitted model the workers use."""

from vouchline.commands.cli.builder import FILE_HELP, FROM_TOPICS_HELP, CommandGroup


def declare(commands: CommandGroup) -> None:
    fit = commands.add("fit", "train and calibrate the learned questions on labelled examples", kafka=False)
    fit.optional_argument("file", "FILE", f"event fields and a column per question, as {FILE_HELP}")
    fit.flag("--rulings", "also train on the running app's rulings and outcomes, which never calibrate")
    fit.option("--calibration", "FILE", "examples to calibrate on; default: a part of the training examples")
    fit.option("--capacity", "AMOUNT", "say what can be promised if people review this much: 0.02, or 200/day")
    fit.number("--seed", "the seed for splitting the examples", default=0, type=int)
    fit.path("--output", "where to write the model; default: the app's model file")
    fit.kafka_options(FROM_TOPICS_HELP.replace("--from-topics", "--rulings and --from-topics"))

    publish = commands.add("publish", "switch all workers to a fitted model")
    publish.path("file", "the model; default: the app's model file", nargs="?")

    for command in (fit, publish):
        command.option("--holdout", "FILE", "examples on which the model must do no worse than the one in use")
        command.option("--warm-up", "FILE", "earlier rows, for aggregates and histories to count; they are no examples")
        command.flag("--force", "use the model even if it fails a promotion check")
        command.table_options()

    commands.add("rollback", "switch all workers back to the previous model", module="publish")
