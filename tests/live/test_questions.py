"""From answers to tallies, for each kind of feedback. Nothing here is compiled."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxrum import Feedback, JaxrumError, Query
from jaxrum.live.questions import Answered, Batch, checked_answer


def batch(feedback, subsets, rounds, mask=None):
    query = Query(np.array(subsets), np.array(rounds), None if mask is None else np.array(mask))
    return Batch(query, 10, feedback, list("abcde"), np.array([0, 1], np.uint32))


def scored(questions, answer):
    return questions.scored(10, checked_answer(questions.question(10), answer, None))


def test_questions_are_numbered_through_the_rows_and_skip_idle_ones():
    questions = batch(Feedback.top(2), [[0, 1], [1, 2], [3, 4]], [2, 0, 1])
    shown = [
        (q.number, sorted(q.items))
        for q in map(questions.question, questions.unanswered(Answered(10)))
    ]
    assert shown == [(10, ["a", "b"]), (11, ["a", "b"]), (12, ["d", "e"])]


@given(st.permutations("abde"), st.integers(2, 4), st.booleans())
def test_a_ranking_counts_each_ranked_item_above_all_that_follow_it(order, m, says_more):
    subset = "ebad"
    questions = batch(Feedback.top(4, m), [[4, 1, 0, 3]], [1])
    _, gain = scored(questions, order if says_more else order[:m])
    place = order.index
    assert gain.tolist() == [[place(i) < min(m, place(j)) for j in subset] for i in subset]


def test_a_masked_item_is_neither_shown_nor_counted():
    questions = batch(Feedback.top(3, 3), [[0, 1, 2]], [1], [[True, False, True]])
    question = questions.question(10)
    assert (sorted(question.items), question.m) == (["a", "c"], 2)
    assert np.argwhere(scored(questions, ["c"])[1]).tolist() == [[2, 0]]


def test_a_borda_pull_meets_a_uniform_opponent_in_a_uniform_order():
    questions = batch(Feedback("borda"), [[2]], [2000])
    shown = Counter(
        question.items for question in map(questions.question, questions.unanswered(Answered(10)))
    )
    assert set(shown) == {pair for other in "abde" for pair in (("c", other), (other, "c"))}
    assert stats.chisquare(list(shown.values())).pvalue > 1e-4  # false alarms: 1e-4
    for name in questions.question(10).items:
        assert scored(questions, name)[1] == [name == "c"]


@pytest.mark.parametrize("answer", ["4", None, float("nan"), [1, 2], True])
def test_a_rating_must_be_a_finite_number(answer):
    questions = batch(Feedback("rating"), [[2]], [1])
    assert scored(questions, -2.5)[1] == [-2.5]
    with pytest.raises(JaxrumError, match="a rating must be"):
        scored(questions, answer)


@pytest.mark.parametrize(
    ("answer", "message"),
    [(["a"], "top 2"), (["a", "a"], "only once"), (["a", "e"], "not 'e'"), ({"a", "b"}, "list")],
)
def test_a_bad_ranking_is_refused(answer, message):
    with pytest.raises(JaxrumError, match=message):
        scored(batch(Feedback.top(4, 2), [[0, 1, 2, 3]], [1]), answer)


@pytest.mark.parametrize("subset", [[0, 0], [-1, 2], [1, 5]])
def test_an_algorithm_that_asks_for_bad_items_is_told_so(subset):
    with pytest.raises(JaxrumError, match="check_algorithm"):
        batch(Feedback.top(2), [subset], [1]).question(10)


@given(st.permutations(range(8)), st.integers(0, 8))
def test_answers_are_remembered_in_any_order(order, count):
    answered = Answered(0)
    for number in order[:count]:
        answered = answered.adding(number)
    assert {number for number in range(9) if answered.has(number)} == set(order[:count])
    assert answered.front + len(answered.early) == count
    assert not answered.has(answered.front)


def test_an_item_is_shown_once_and_its_copies_come_in_a_random_order():
    questions = batch(Feedback.top(4, 2, repeats=True), [[1, 3, 1, 1]], [3000])
    assert sorted(questions.question(10).items) == ["b", "d"]
    gains = np.array([questions.scored(number, ["b", "d"])[1] for number in range(10, 3010)])
    assert not gains[:, 1].any() and (gains.sum(axis=(1, 2)) == 5).all()
    firsts = np.bincount(gains.sum(axis=2).argmax(axis=1))[[0, 2, 3]]
    assert stats.chisquare(firsts).pvalue > 1e-4  # false alarms: 1e-4
