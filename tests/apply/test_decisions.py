import numpy as np
import pytest
from sklearn import metrics

from polyprep import InputError
from polyprep.inputs.drawn_splits import id_keys
from polyprep.inputs.labels import TEST, TRAIN, UNUSED, VALID, LabelInfo
from polyprep.inputs.streams import Split
from polyprep.models.learning.evaluation import evaluate
from polyprep.models.learning.metrics import Scorer
from polyprep.runs.decisions import Goal, Ranking, check_decisions
from polyprep.runs.figures import SavedEvaluation, run_figures
from polyprep.settings.fitting import DecisionSettings

RNG = np.random.default_rng(0)
ACTUAL = RNG.random(300) < 0.15
SCORES = np.float32(1 / (1 + np.exp(3 - 2 * ACTUAL - RNG.standard_normal(300)))).round(2)
FRAUD = LabelInfo("binary", classes=("fraud", "ok"))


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


def test_a_run_reports_every_metric_and_remembers_its_split():
    labels, scores = np.float32(~ACTUAL)[:, None], np.stack([SCORES, 1 - SCORES], axis=1)
    split = Split(*np.split(np.arange(300), [40, 170]))
    ids = np.array([f"n{row}" for row in range(300)], object)
    scorer = Scorer.of(labels, FRAUD, None)
    found = evaluate(scorer, labels, split, scores[split.valid], scores[split.test], ids)
    result = run_figures([found.summary], [found.arrays], FRAUD, {"top_k": "130,500"})
    actual, score = ACTUAL[split.test], SCORES[split.test]
    expected = {
        "roc-auc": metrics.roc_auc_score(actual, score),
        "average-precision": metrics.average_precision_score(actual, score),
        "accuracy": metrics.accuracy_score(actual, score >= 0.5),
        "f1": metrics.f1_score(actual, score >= 0.5),
        "precision@threshold": metrics.precision_score(actual, score >= result["threshold"]),
        "recall@threshold": metrics.recall_score(actual, score >= result["threshold"]),
        "f1@threshold": metrics.f1_score(actual, score >= result["threshold"]),
        "precision@130": actual.mean(),
        "recall@130": 1,
    }
    assert {name: x["test"] for name, x in result["metrics"].items()} == pytest.approx(expected)
    assert result["positive"] == "fraud"
    roles = SavedEvaluation(found.arrays).roles(id_keys(np.array(["n170", "x", "n39", "n40"])))
    assert roles.tolist() == [TEST, UNUSED, TRAIN, VALID]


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
