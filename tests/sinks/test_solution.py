from html.parser import HTMLParser

from vouchline import Solution
from vouchline.sinks.render import solution


def tags(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append(tag)
    parser.feed(page)
    return found


def solved(assignment, **more):
    return Solution(status="solved", assignment=assignment, rows=list(map(list, assignment.items())), **more)


def test_an_assignment_is_a_table_under_its_cost():
    assert list(solution.lines(solved({"ann": "red", "b": 2}, cost=[7], optimal=False))) == [
        "solved, at a cost of 7, not proved optimal",
        "  variable   value",
        "  ann        red",
        "  b          2",
    ]


def test_variables_that_are_pairs_make_a_schedule():
    rows = [[["mon", "am"], "ann"], [["mon", "pm"], "bob"], [["tue", "pm"], "cy"]]
    assert solution.table(rows, True) == [["", "am", "pm"], ["mon", "ann", "bob"], ["tue", "", "cy"]]


def test_edges_between_variables_make_a_graph():
    found = tags(solution.page(solved({"a": 1, "b": 2, "c": 1}, edges=[["a", "b"], ["b", "c"], ["c", "nowhere"]])))
    assert (found.count("circle"), found.count("line")) == (3, 2)


def test_no_word_of_a_solution_becomes_markup():
    def page(word):
        core = [{"words": word, "code": word, "line": 1, "trusted": False, "instances": [word]}]
        return solution.page(solved({word: word}, edges=[[word, word]], message=word, questions=[word], core=core))

    assert tags(page('<b>"></title><script>')) == tags(page("plain"))
