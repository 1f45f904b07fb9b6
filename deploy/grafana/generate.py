"""Writes the dashboards in dashboards/. Edit this file, and run `python deploy/grafana/generate.py`.

Every series has the labels app, role and worker, and several runs may be scraped. So each query sums what workers
count, and takes the maximum of what the windows role reports for the whole app.
"""

import json
from pathlib import Path

FOLDER = Path(__file__).parent / "dashboards"
SOURCE = {"type": "prometheus", "uid": "${datasource}"}
PROMISE, PROMISE_NAME = "question, group, term", "{{question}} {{group}} {{term}}"
STATES = {  # by rising severity, since the worst that applies is shown
    "no calibration": "purple",
    "holding": "green",
    "too little data": "blue",
    "stale": "yellow",
    "at risk": "orange",
    "stopped": "red",
}


def series(name, *matchers):
    """The selector of a metric of the chosen app."""
    return f"vouchline_{name}{{" + ", ".join(['app="$app"', *matchers]) + "}"


def rate(name, by="", *matchers):
    """A counter's rate per second, summed by the labels in `by`."""
    return f"sum by ({by}) (rate({series(name, *matchers)}[$__rate_interval]))"


def rise(name, by="", *matchers):
    """How far a counter rose over the dashboard's period, summed by the labels in `by`."""
    return f"sum by ({by}) (increase({series(name, *matchers)}[$__range]))"


def total(name, by=""):
    """Like `rise`, as a whole number."""
    return f"round({rise(name, by)})"


def app_wide_rise(name, span, by=""):
    """How far a count for the whole app rose. `increase` would miss a rise while the windows role changed hosts."""
    return " - ".join(f"{end} by ({by}) ({end}_over_time({series(name)}[{span}]))" for end in ("max", "min"))


def latency(quantile):
    return f"histogram_quantile({quantile}, {rate('latency_seconds_bucket', 'le')})"


def answer_share(rates):
    """Of rates by question and value, each value's share of its question."""
    return f"({rates}) / on (question) group_left sum by (question) ({rates}) > 0"


def promise(name):
    """One of the `promise_` gauges, for each question and group."""
    return f"max by ({PROMISE}) ({series(f'promise_{name}')})"


def state():
    """The query for each promise's state, as its index in STATES."""
    index = list(STATES).index
    reported = {name: series("promise_state", f'state="{name}"') for name in STATES}
    del reported["no calibration"], reported["stale"]
    known = [f"{index(name)} * ({selector} == 1)" for name, selector in reported.items()]
    known.append(f"{index('stale')} + 0 * ({series('promise_expiry_seconds')} < time())")
    return f"max by ({PROMISE}) ({' or '.join(known)}) or on (question) 0 * max by (question) ({series('promised')})"


def panel(kind, title, description, queries, unit, size, defaults, options):
    """A Grafana panel. `queries` maps a legend to its query, and `size` is a width and a height."""
    width, height = size
    timing = {"instant": kind == "stat", "range": kind != "stat"}
    targets = [
        {"refId": ref, "datasource": SOURCE, "expr": query, "legendFormat": legend, **timing}
        for ref, (legend, query) in zip("ABCDEF", queries.items(), strict=False)
    ]
    return {
        "type": kind,
        "title": title,
        "description": description,
        "gridPos": {"w": width, "h": height},
        "datasource": SOURCE,
        "targets": targets,
        "fieldConfig": {"defaults": {"unit": unit, **defaults}, "overrides": []},
        "options": options,
    }


def stat(title, description, queries, unit="short", width=4, height=4, colors=None, **defaults):
    """A panel of present values. `colors` maps a colour to the value from which it applies; below all, it is green."""
    steps = [{"color": "green" if colors else "text", "value": None}]
    steps += [{"color": color, "value": value} for color, value in (colors or {}).items()]
    defaults = {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": steps}} | defaults
    options = {
        "reduceOptions": {"calcs": ["lastNotNull"], "values": False},
        "colorMode": "background" if "mappings" in defaults else "value",
        "textMode": "value_and_name" if "{{" in "".join(queries) else "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "wideLayout": True,
        "showPercentChange": False,
        "percentChangeColorMode": "standard",
    }
    return panel("stat", title, description, queries, unit, (width, height), defaults, options)


def graph(title, description, queries, unit="short", width=12, stacked=False, styles=None):
    """A panel of values over time. `styles` maps a query's letter to its colour and the style of its line."""
    custom = {"fillOpacity": 40 if stacked else 0, "stacking": {"mode": "normal" if stacked else "none"}}
    defaults = {"min": 0, "color": {"mode": "palette-classic"}, "custom": custom | {"showPoints": "never"}}
    options = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": ["lastNotNull"]},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    made = panel("timeseries", title, description, queries, unit, (width, 8), defaults, options)
    for ref, (color, line) in (styles or {}).items():
        properties = [{"id": "custom.lineStyle", "value": {"fill": line, "dash": [6, 6]}}]
        properties += [{"id": "color", "value": {"mode": "shades", "fixedColor": color}}]
        made["fieldConfig"]["overrides"] += [
            {"matcher": {"id": "byFrameRefID", "options": ref}, "properties": properties}
        ]
    return made


def state_stat():
    """The panel that shows each promise's state by name and colour."""
    names = {str(index): {"text": name, "color": color} for index, (name, color) in enumerate(STATES.items())}
    return stat(
        "Promise",
        "Holding: the labels agree with the promise. At risk: they cast doubt on it, or dispatch has tightened. "
        "Stopped: nothing is answered alone until labels certify it again. Stale or no calibration: check the "
        "windows role, and that a model is fitted.",
        {PROMISE_NAME: state()},
        "none",
        width=12,
        height=6,
        mappings=[{"type": "value", "options": names}],
        noValue="no promise reported",
    )


def pipeline():
    """The panels on the workers' health and throughput."""
    scraped = f"last_over_time({series('up')}[1h])"
    return [
        stat(
            "Workers down",
            "Workers that have ended, are starting, or have been silent for a minute.",
            {"down": f"sum(1 - {series('up')})"},
            colors={"red": 1},
        ),
        stat(
            "Runs unreachable",
            "Runs of this app that answered Prometheus within the hour, and now do not.",
            {"unreachable": f"sum(1 - up and on (job, instance) {scraped})"},
            colors={"red": 1},
        ),
        stat("Decisions", "Cases decided in the period, without revisions.", {"decisions": total("decisions_total")}),
        stat(
            "Dead letters",
            "Records that could not be decided in the period. `vouchline dead` says why.",
            {"dead letters": total("dead_letters_total")},
            colors={"red": 1},
        ),
        stat(
            "Restarts",
            "Workers that ended and were started again in the period.",
            {"restarts": total("restarts_total")},
            colors={"orange": 1},
        ),
        stat(
            "Late cases",
            "Cases in the period that were decided after their window had closed, and so are in no window.",
            {"late": app_wide_rise("late_total", "$__range")},
            colors={"orange": 1},
        ),
        graph(
            "Outcomes",
            "Each event ends as a decision, a dead letter or a skip (a repeat or a tombstone).",
            {"decisions": rate("decisions_total"), "dead letters": rate("dead_letters_total")}
            | {"skips": rate("skips_total")},
            "cps",
            styles={"A": ("green", "solid"), "B": ("red", "solid"), "C": ("blue", "solid")},
        ),
        graph(
            "Latency",
            "From an event's Kafka timestamp to its decision, with any wait in a backlog or on the slow path.",
            {"median": latency(0.5), "95%": latency(0.95), "99%": latency(0.99)},
            "s",
        ),
        graph(
            "Lag",
            "Offsets still to be read. If a role's lag keeps growing, it needs more workers, or a faster one.",
            {"{{role}}: {{topic}}": f"sum by (role, topic) ({series('lag')})"},
        ),
        graph("Records read", "What each role gets through.", {"{{role}}": rate("records_total", "role")}, "cps"),
        graph(
            "Transactions",
            "An aborted batch is read again, so nothing is lost. A few aborts at a rebalance are normal.",
            {"{{role}} commits": rate("commits_total", "role"), "{{role}} aborts": rate("aborts_total", "role")},
            "cps",
            styles={"A": ("green", "solid"), "B": ("red", "solid")},
        ),
        graph("Workers up", "Over all runs.", {"{{role}}": f"sum by (role) ({series('up')})"}, stacked=True),
        graph(
            "Late events",
            "Events that came after later ones of their key were counted in an aggregate or a history.",
            {"late": rate("late_events_total")},
            "cps",
        ),
        graph(
            "Incomplete aggregates",
            "Cases for which an aggregate or a history had no result, so that a person or a fallback stood in.",
            {"{{fact}}": rate("incomplete_total", "fact")},
            "cps",
        ),
        graph(
            "Retries",
            "Cases that were parked because a part failed, once for each try. They have no decision yet, and no lag.",
            {"{{part}}": rate("retries_total", "part")},
            "cps",
        ),
        graph(
            "Open circuit breakers",
            "Workers that have stopped calling a part, but for a trial now and then.",
            {"{{part}}": f"sum by (part) ({series('breaker_open')})"},
        ),
    ]


def decisions():
    """The panels on what was answered, by whom and at what cost."""
    alone = rise("answered_total", "question", 'by!~"person|timeout"')
    both, canary = (rate(name, "question, value") for name in ("answers_total", "canary_answers_total"))
    running = f"({both} - {canary} or {both}) and on () {series('canary_share')}"
    return [
        stat(
            "Settled without a person",
            "The share of the period's cases that System 1, the slow path or a hard check settled.",
            {"{{question}}": f"{alone} / ({rise('answered_total', 'question')} > 0)"},
            "percentunit",
            width=12,
        ),
        stat(
            "Labels",
            "Rulings and outcomes that were joined to their case in the period.",
            {"labels": total("labels_total")},
        ),
        stat(
            "Cost",
            "Of the slow path in the period, in the unit of its prices.",
            {"cost": rise("slow_cost_total")},
            noValue="no slow path",
        ),
        stat(
            "Tokens",
            "That the slow path read and wrote in the period.",
            {"tokens": total("slow_tokens_total")},
            noValue="no slow path",
        ),
        graph(
            "Answers",
            "By value. (none) is an abstention, and (other) stands for all beyond a question's first 100 values.",
            {"{{question}}: {{value}}": rate("answers_total", "question, value") + " > 0"},
            "cps",
        ),
        graph(
            "Who answered",
            "s1 is a rule or a local model, s2 the slow path, forced a hard check, timeout a deadline's default.",
            {"{{question}}: {{by}}": rate("answered_total", "question, by") + " > 0"},
            "cps",
        ),
        graph(
            "Canary",
            "The share of the cases that get each answer, under a canary and under the running version.",
            {
                "canary, {{question}}: {{value}}": answer_share(canary),
                "running, {{question}}: {{value}}": answer_share(running),
            },
            "percentunit",
            width=24,
        ),
        graph(
            "Checks fired",
            "Hard checks that failed, on an event or on System 1's answer. The slow path's are under Repairs.",
            {"{{check}}": rate("checks_failed_total", "check")},
            "cps",
        ),
        graph(
            "Review queue",
            "Cases that wait for a person, audits included, and those of them that are past their due time.",
            {"waiting": f"max({series('reviews_open')})", "overdue": f"max({series('reviews_overdue')})"},
            styles={"A": ("blue", "solid"), "B": ("red", "solid")},
        ),
        graph(
            "Defaults",
            "Questions whose time was up, in first decisions and revisions. A refused default leaves the review open.",
            {"{{question}}: {{result}}": rate("defaults_total", "question, result")},
            "cps",
            width=24,
        ),
        graph(
            "Repairs",
            "Each answer of the slow path: accepted, or why not.",
            {"{{question}}: {{result}}": rate("repairs_total", "question, result") + " > 0"},
            "cps",
            width=8,
            stacked=True,
        ),
        graph(
            "Cost per hour",
            "Of the slow path at its present pace, in the unit of its prices.",
            {"{{question}}": f"3600 * {rate('slow_cost_total', 'question')}"},
            width=8,
        ),
        graph(
            "Time per slow call",
            "The mean time that the slow path takes to answer once.",
            {"{{question}}": f"{rate('slow_seconds_total', 'question')} / {rate('slow_calls_total', 'question')}"},
            "s",
            width=8,
        ),
    ]


def promises():
    """The panels on promised error rates and drift."""
    return [
        state_stat(),
        stat(
            "Share of the promise used",
            "The labelled error divided by the promised limit. Over 100%, the labels speak against the promise.",
            {PROMISE_NAME: f"{promise('error')} / {promise('limit')}"},
            "percentunit",
            width=8,
            height=6,
            colors={"orange": 0.8, "red": 1.0001},
            noValue="no labels",
        ),
        stat(
            "Drift alarms",
            "In the period. `vouchline tail APP --topic drift` shows what moved, and the evidence.",
            {"alarms": f"sum({app_wide_rise('drift_total', '$__range', 'kind, name')})"},
            height=6,
            colors={"orange": 1},
            noValue="nothing compared yet",
        ),
        graph(
            "Error against the promise",
            "The labelled error in the hopping window, and its upper bound with 95% confidence. The error should "
            "stay under the red line. With few labels the bound is over it, which alone shows no harm. For max_missed "
            "it is the share of the class that is missed, and for a weighted promise a share of the amount.",
            {f"{PROMISE_NAME} {name}": promise(name) for name in ("error", "bound", "limit")},
            "percentunit",
            width=24,
            styles={"A": ("blue", "solid"), "B": ("blue", "dash"), "C": ("red", "solid")},
        ),
        graph(
            "Coverage",
            "The share of cases that were answered alone, in the hopping window.",
            {PROMISE_NAME: promise("coverage")},
            "percentunit",
            width=8,
        ),
        graph(
            "Novel share",
            "The estimated share of inputs from classes that the model has never seen.",
            {PROMISE_NAME: promise("novel_share")},
            "percentunit",
            width=8,
        ),
        graph(
            "Threshold",
            "The highest risk that the labels leave dispatch to answer, and the highest up to which they certify "
            "the promise. At 100% they set no limit; the gate and a stop still apply. For max_missed and for a "
            "weighted promise, these are shares of the cut that the fit chose.",
            {f"{PROMISE_NAME} in force": f"{promise('threshold')} or 1 + 0 * {promise('limit')}"}
            | {f"{PROMISE_NAME} certified": promise("supported")},
            "percentunit",
            width=8,
            styles={"A": ("orange", "solid"), "B": ("green", "dash")},
        ),
        graph("Labels", "How many the error rests on.", {PROMISE_NAME: promise("labels")}, width=8),
        graph(
            "Label coverage",
            "The share of the answers that the gate passed whose label counts toward the error.",
            {PROMISE_NAME: promise("label_coverage")},
            "percentunit",
            width=8,
        ),
        graph(
            "Label delay",
            "The mean time from a decision to its label. The error is this far behind the present.",
            {PROMISE_NAME: promise("label_delay_seconds")},
            "s",
            width=8,
        ),
        graph(
            "Drift",
            "Alarms so far, for each input field, answer mix or question that has had one. A step is a new alarm.",
            {"{{kind}}: {{name}}": f"max by (kind, name) ({series('drift_total')}) > 0"},
            width=24,
        ),
    ]


def dashboard(name, title, panels):
    """A dashboard with the panels set side by side, in rows of Grafana's 24 columns."""
    x = y = 0
    for number, each in enumerate(panels, 1):
        each["id"] = number
        each["gridPos"] |= {"x": x, "y": y}
        x = (x + each["gridPos"]["w"]) % 24
        if x == 0:
            y += each["gridPos"]["h"]
    apps = {"datasource": SOURCE, "query": "label_values(vouchline_up, app)", "refresh": 2, "sort": 1}
    variables = [
        {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"},
        {"name": "app", "label": "App", "type": "query", **apps},
    ]
    link = {"type": "dashboards", "tags": ["vouchline"], "title": "Vouchline", "icon": "dashboard", "tooltip": ""}
    return {
        "uid": f"vouchline-{name}",
        "title": f"Vouchline: {title}",
        "tags": ["vouchline"],
        "schemaVersion": 41,
        "editable": False,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": "now-3h", "to": "now"},
        "links": [link | {"asDropdown": False, "targetBlank": False, "includeVars": True, "keepTime": True}],
        "annotations": {"list": []},
        "templating": {"list": variables},
        "panels": panels,
    }


def files():
    """The text of each dashboard, by its file's name."""
    dashboards = {
        "pipeline.json": dashboard("pipeline", "the pipeline", pipeline()),
        "decisions.json": dashboard("decisions", "decisions", decisions()),
        "promise.json": dashboard("promise", "the promise", promises()),
    }
    return {file: json.dumps(content, indent=2) + "\n" for file, content in dashboards.items()}


if __name__ == "__main__":
    for file, text in files().items():
        (FOLDER / file).write_text(text)
