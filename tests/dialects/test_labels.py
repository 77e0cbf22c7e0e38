"""Labels that are alike get numbers."""

from lamina.dialects import labels


def test_a_new_label_avoids_those_taken_and_those_given_out():
    names = labels.Names(["f", "f_3", "g(5)"])
    assert [*map(names.new, ["f", "f", "f_2", "g(5)", "h"])] == ["f_2", "f_4", "f_2_2", "g_2(5)", "h"]


def test_many_alike_take_one_try_each(monkeypatch):
    tries, numbered = [], labels.numbered
    monkeypatch.setattr(labels, "numbered", lambda *given: tries.append(given) or numbered(*given))
    assert len(set(labels.all_distinct(["conv"] * 500))) == len(tries) == 500
