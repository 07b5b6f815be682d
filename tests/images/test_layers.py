"""How layers lie over each other. tests/system compares a guest's tree with umoci's."""

import pytest
from layouts import entry, folder, hard_link, layout, symlink, tar

BELOW = [entry("d/old"), entry("d/sub/old"), entry("keep"), hard_link("d/twin", "keep")]
NEW = entry("d/sub/new")


def paths(store, *layers):
    return set(store.imported(layout([tar(layer) for layer in layers])).entries())


@pytest.mark.parametrize("whiteout", [entry("d/.wh..wh..opq"), entry(".wh.d")])
@pytest.mark.parametrize("comes_first", [True, False])
def test_a_whiteout_spares_its_own_layer_wherever_it_stands(store, whiteout, comes_first):
    above = [whiteout, NEW] if comes_first else [NEW, whiteout]
    assert paths(store, BELOW, above) == {"keep", "d", "d/sub", "d/sub/new"}


def test_a_whiteout_of_nothing_makes_nothing(store):
    above = [entry("absent/.wh.x"), entry(".wh.."), entry(".wh..."), entry(".wh..wh.plnk/1")]
    assert paths(store, [entry("keep")], above) == {"keep"}


def test_a_folder_that_comes_back_is_empty(store):
    assert paths(store, BELOW, [entry("d")], [folder("d")]) == {"keep", "d"}


def test_an_opaque_folder_in_place_of_a_link_leaves_its_target_alone(store):
    above = [folder("lib"), entry("lib/.wh..wh..opq")]
    assert "usr/lib/a" in paths(store, [entry("usr/lib/a"), symlink("lib", "usr/lib")], above)


def test_replacing_one_name_of_a_file_leaves_the_other(store):
    layers = [tar([entry("a", b"old"), hard_link("b", "a")]), tar([entry("a", b"new")])]
    assert store.imported(layout(layers)).files() == {"a": b"new", "b": b"old"}


def test_a_link_leads_no_later_entry_out_of_the_image(store):
    outside = store.work / "outside"
    outside.mkdir()
    links = [symlink("absolute", str(outside)), symlink("d/up", "../" * 20 + str(outside))]
    found = paths(store, links, [entry("absolute/one"), entry("d/up/two")])
    assert {f"{outside}/one"[1:], f"{outside}/two"[1:]} < found
    assert list(outside.iterdir()) == []


def test_names_keep_their_bytes(store):
    names = {"caf\u00e9", "cafe\u0301", "latin\udce9", "with space", "x" * 255}
    assert paths(store, [entry(name) for name in names]) == names


def test_an_empty_layer_is_fine(store):
    assert store.imported(layout([b"", tar([]), tar([entry("a")])])).files() == {"a": b""}


def test_a_whiteout_follows_no_link(store):
    above = [entry("a/.wh.x"), entry("a/.wh..wh..opq")]
    assert paths(store, [entry("b/x"), symlink("a", "b")], above) == {"a", "b", "b/x"}


@pytest.mark.parametrize("size", [1, 511, 512, 513, 200_001])
def test_a_layer_may_stop_right_after_its_last_file_but_not_inside_it(store, size):
    data = b"x" * size
    whole = tar([entry("last", data)])
    end = whole.rindex(b"x") + 1
    assert store.imported(layout([whole[:end], whole[:end]])).files() == {"last": data}
    assert "truncated" in store.refusal(layout([whole[: end - 1]]))
