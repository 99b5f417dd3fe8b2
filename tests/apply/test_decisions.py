import numpy as np
import pytest

from polyprep import InputError
from polyprep.inputs.labels import LabelInfo
from polyprep.runs.decisions import Goal, Ranking, check_decisions
from polyprep.settings.fitting import DecisionSettings

RNG = np.random.default_rng(0)
ACTUAL = RNG.random(300) < 0.15
SCORES = np.float32(1 / (1 + np.exp(3 - 2 * ACTUAL - RNG.standard_normal(300)))).round(2)


def figures(threshold):
    flagged = threshold <= SCORES
    found = (flagged & ACTUAL).sum()
    return found / flagged.sum(), found / ACTUAL.sum(), 2 * found / (flagged.sum() + ACTUAL.sum())


def test_no_threshold_meets_a_goal_better_than_the_one_picked():
    precision, recall, f1 = np.transpose([figures(at) for at in np.unique(SCORES)])

    def picked(goal):
        return figures(Goal.parse(goal).threshold(Ranking(ACTUAL, SCORES)))

    assert picked(None)[2] == f1.max() > figures(0.5)[2]
    assert picked("precision=0.7")[0] >= 0.7
    assert picked("Precision = 70%")[1] == recall[precision >= 0.7].max()
    assert picked("recall=0.9")[1] >= 0.9
    assert picked("recall=0.9")[0] == precision[recall >= 0.9].max()
    assert Goal.parse("precision=0.9").threshold(Ranking(ACTUAL, 1 - SCORES)) is None


def test_rows_that_tie_share_the_last_of_k_places():
    ranking = Ranking(np.array([1, 1, 0, 0, 0, 1]) > 0, np.array([0.9, 0.5, 0.5, 0.5, 0.5, 0.1]))
    assert ranking.at_k(3) == {"precision": 1.5 / 3, "recall": 1.5 / 3}
    assert ranking.at_k(1) == {"precision": 1, "recall": 1 / 3}
    assert ranking.at_k(7) == {"precision": None, "recall": None}


@pytest.mark.parametrize(
    ("options", "task", "message"),
    [
        ({"threshold": "precision=90"}, "binary", "from 0 to 1"),
        ({"threshold": "best"}, "binary", "not understood"),
        ({"top_k": "0"}, "binary", "above 0"),
        ({"top_k": 10}, "multiclass", "--top-k needs a binary task"),
    ],
)
def test_an_unusable_decision_setting_is_refused(options, task, message):
    with pytest.raises(InputError, match=message):
        check_decisions(DecisionSettings(**options), LabelInfo(task))
