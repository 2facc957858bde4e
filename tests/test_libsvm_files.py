"""LIBSVM's model files, checked against LIBSVM itself."""

import gzip
import io
import os
import pickle
import tracemalloc
from ctypes import c_double
from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from libsvm import svmutil
from libsvm.svm import gen_svm_nodearray, libsvm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_limits
from truth import CLASSIFIERS, ESTIMATORS, KERNELS, data_for, noisy, output

from svmkit import SVC, SVR, LinearSVC, NuSVC, NuSVR, OneClassSVM
from svmkit import load_libsvm_model as load
from svmkit import save_libsvm_model as save
from svmkit.onnx import to_onnx

SVM_TYPES = [SVC, NuSVC, OneClassSVM, SVR, NuSVR]  # in the order of svm-train's -s
LABELS = np.array([7, -2, 30, 0, 4])
NEW = noisy(200, seed=1)[0]
SMALL = """\
svm_type c_svc
kernel_type polynomial
degree 2
gamma 0.5
coef0 1
nr_class 3
total_sv 4
rho 0.25 -0.5 0.125
label 3 1 2
probA -2 -3 -1.5
probB 0.1 0.2 -0.3
nr_sv 1 2 1
SV
1 0.5 1:1 3:-2
-0.75 1 2:0.5
-0.25 0 1:-1 2:1e-1 3:1
-0.5 -1 3:2
"""


@pytest.fixture(autouse=True, scope="module")
def one_libsvm_thread():
    """LIBSVM starts its threads for every row, which takes minutes when a core is busy."""
    with threadpool_limits(1, "openmp"):
        yield


@pytest.fixture
def path(tmp_path):
    return tmp_path / "some.model"


def as_nodes(X, first=1):
    return [{i: v for i, v in enumerate(row, first) if v} for row in X.tolist()]


def as_kernel_nodes(K):
    return [{0: n, **dict(enumerate(row, 1))} for n, row in enumerate(K.tolist(), 1)]


def train(path, nodes, y, options):
    svmutil.svm_save_model(str(path), svmutil.svm_train(y.tolist(), nodes, f"-q {options}"))


def ask_libsvm(path, nodes, probabilities=False):
    """Return LIBSVM's predictions, its values or probabilities, and its order of labels."""
    model = svmutil.svm_load_model(str(path))
    # svmutil.svm_predict overruns its buffer for a nu-SVC with more than two classes.
    predict = libsvm.svm_predict_probability if probabilities else libsvm.svm_predict_values
    k, is_kernel = model.get_nr_class(), model.param.kernel_type == 4
    values = [(c_double * (k if probabilities else k * (k - 1) // 2))() for _ in nodes]
    rows = [gen_svm_nodearray(row, isKernel=is_kernel)[0] for row in nodes]
    predicted = [predict(model, row, out) for row, out in zip(rows, values, strict=True)]
    return np.array(predicted), np.array(values), model.get_labels()


def assert_agrees(model, path, X, nodes):
    predicted, values, labels = ask_libsvm(path, nodes)
    assert_allclose(model.predict(X), predicted, atol=1e-9)
    if not hasattr(model, "classes_"):
        assert_allclose(output(model, X), values[:, 0], atol=1e-9)
    elif len(labels) == 2:
        sign = 1 if labels[0] > labels[1] else -1
        assert_allclose(output(model, X), sign * values[:, 0], atol=1e-9)


def problem(estimator, classes):
    X, y = data_for(estimator, 80, classes=classes, noise=0.1)
    return X, LABELS[y] if estimator in CLASSIFIERS else y


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_libsvm_reads_what_we_write(estimator, kernel, path):
    for classes, form in [(2, np.asarray), (4, sparse.csr_array)]:
        X, y = problem(estimator, classes)
        model = estimator(kernel=kernel, coef0=0.3, gamma=0.2)
        model.fit(form(X + 3 * (estimator is OneClassSVM and kernel == "linear")), y)  # or w = 0
        save(model, path)
        assert_agrees(model, path, NEW, as_nodes(NEW))
        assert_allclose(output(load(path), NEW), output(model, NEW), atol=1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_we_read_what_libsvm_writes(estimator, kernel, path):
    X, y = problem(estimator, 2)
    options = f"-s {SVM_TYPES.index(estimator)} -t {KERNELS.index(kernel)} -r 0.3 -d 2"
    for targets in (y, -y):
        train(path, as_nodes(X), targets, options)
        assert type(load(path)) is estimator
        assert_agrees(load(path), path, NEW, as_nodes(NEW))


@pytest.mark.parametrize("kernel", [0, 2])
def test_each_pair_keeps_its_values_when_labels_are_sorted(kernel, path):
    X, y = problem(SVC, 5)
    train(path, as_nodes(X), y, f"-t {kernel}")
    _, values, labels = ask_libsvm(path, as_nodes(NEW))
    assert labels != sorted(labels)
    table, pairs = np.zeros((len(NEW), 5, 5)), np.triu_indices(5, 1)
    table[:, *pairs] = values
    order = np.argsort(labels)
    expected = (table - table.transpose(0, 2, 1))[:, order][:, :, order][:, *pairs]
    model = load(path).set_params(decision_function_shape="ovo")
    assert model.classes_.tolist() == sorted(labels)
    assert_allclose(model.decision_function(NEW), expected, atol=1e-9)
    save(model, path)
    _, again, labels_again = ask_libsvm(path, as_nodes(NEW))
    assert labels_again == labels
    assert_array_equal(again, values)


def test_tied_votes_follow_the_files_labels_until_a_new_fit(path):
    X, y = NEW[:60], np.tile(LABELS, 12)
    train(path, as_nodes(X), y, "")
    model = load(path)
    assert_agrees(model, path, NEW, as_nodes(NEW))
    labels = model.predict(NEW)
    assert (model.fit(X, y).predict(NEW) != labels).any()
    assert vars(model).keys() == vars(SVC().fit(X, y)).keys()


@pytest.mark.parametrize("writer", ["libsvm", "svmkit"])
@pytest.mark.parametrize(("classes", "tolerance"), [(2, 1e-7), (5, 2e-3)])
def test_probabilities(classes, tolerance, writer, path):
    X, y = problem(SVC, classes)
    if writer == "libsvm":
        train(path, as_nodes(X), y, "-b 1")
        model = load(path)
    else:
        save(model := SVC(probability=True, random_state=0).fit(X, y), path)
    _, expected, labels = ask_libsvm(path, as_nodes(NEW), probabilities=True)
    assert_allclose(model.predict_proba(NEW), expected[:, np.argsort(labels)], atol=tolerance)
    assert not hasattr(load(path, probability=False), "predict_proba")


@pytest.mark.parametrize(
    ("svm_type", "key", "attribute"),
    [(2, "prob_density_marks", "prob_density_marks_"), (3, "probA", "laplace_scale_")],
)
def test_noise_models_are_kept(svm_type, key, attribute, path):
    def entry():
        (line,) = (line for line in path.read_text().splitlines() if line.startswith(key))
        return [float(word) for word in line.split()[1:]]

    X, y = problem(SVR, 2)
    train(path, as_nodes(X), y, f"-s {svm_type} -b 1")
    model, written = load(path), entry()
    save(model, path)
    assert getattr(model, attribute).tolist() == written == entry()
    assert not hasattr(model.fit(X, y), attribute)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_precomputed_kernels_go_both_ways(estimator, path):
    X, y = problem(estimator, 2)
    K, K_new = (X @ X.T + 1) ** 2, (NEW @ X.T + 1) ** 2
    train(path, as_kernel_nodes(K), y, f"-s {SVM_TYPES.index(estimator)} -t 4")
    assert_agrees(load(path, n_features=len(X)), path, K_new, as_kernel_nodes(K_new))
    save(model := estimator(kernel="precomputed").fit(K, y), path)
    assert_agrees(model, path, K_new, as_kernel_nodes(K_new))


@pytest.mark.parametrize("classes", [3, 4])
def test_a_class_without_weight_is_left_out(classes, path):
    X, y = problem(SVC, classes)
    save(model := SVC().fit(X, y, sample_weight=y != 7), path)
    assert_array_equal(ask_libsvm(path, as_nodes(NEW))[0], model.predict(NEW))
    assert 7 not in load(path).classes_


@pytest.mark.parametrize(("estimator", "classes"), [(SVC, 2), (SVC, 4), (SVR, 2)])
def test_a_linear_model_far_from_the_origin_keeps_its_digits(estimator, classes, path):
    X, y = problem(estimator, classes)
    model = estimator(kernel="linear", C=100).fit(X + 1e5, y)
    save(model, path)
    assert_agrees(model, path, NEW + 1e5, as_nodes(NEW + 1e5))
    assert_allclose(output(load(path), NEW + 1e5), output(model, NEW + 1e5), atol=1e-9)


def test_a_model_without_support_vectors(path):
    save(model := SVR(epsilon=100).fit(*problem(SVR, 2)), path)
    assert_agrees(model, path, NEW, as_nodes(NEW))
    assert_array_equal(load(path, n_features=3).predict(NEW), model.predict(NEW))
    assert_array_equal(load(path).predict(NEW), model.predict(NEW))


@pytest.mark.parametrize("kernel", [0, 2, 4])
def test_without_support_vectors_any_width_will_do(kernel, path):
    nodes = as_kernel_nodes(np.eye(4)) if kernel == 4 else as_nodes(NEW[:4])
    train(path, nodes, np.array([1, 2, 4, 5]), f"-s 3 -p 9 -t {kernel}")
    save(load(path), path)
    for width in (1, 7):
        assert load(path).predict(np.ones((2, width))).tolist() == [3, 3]


@pytest.mark.parametrize("options", ["", "-b 1", "-s 1 -t 0", "-t 4"])
@pytest.mark.parametrize("n_features", [None, 3])
def test_a_model_of_one_class_predicts_pickles_and_saves(options, n_features, path):
    nodes = as_kernel_nodes(np.eye(3)) if "4" in options else as_nodes(NEW[:3])
    train(path, nodes, np.full(3, 7), options)
    model = pickle.loads(pickle.dumps(load(path, n_features=n_features)))
    assert model.predict(NEW[:2]).tolist() == [7, 7]
    save(model, path)
    assert ask_libsvm(path, nodes)[0].tolist() == [7, 7, 7]
    assert load(path).predict(NEW[:2]).tolist() == [7, 7]


@pytest.mark.parametrize(
    ("options", "classes", "damage"),
    [
        ("-s 2 -n 1", 2, None),
        ("-s 1 -n 1", 2, None),
        ("-w7 0", 2, None),
        ("-w-2 0 -t 0", 2, None),
        ("-w-2 0", 4, None),
        ("-w-2 0 -b 1", 3, None),
        ("-s 1", 3, "two equal classes"),
        ("-s 2 -n 0.9", 2, "missing value"),
    ],
)
def test_infinite_and_nan_numbers_give_libsvms_labels(options, classes, damage, path):
    X, y = NEW[:24].copy(), np.tile(LABELS[:classes], 24 // classes)
    if damage == "two equal classes":
        X[y != 30] = 1
    if damage == "missing value":
        X[0, 1] = np.nan
    train(path, as_nodes(X), y, options)
    has_probabilities = "-b" in options
    expected, values, labels = ask_libsvm(path, as_nodes(NEW), has_probabilities)
    with pytest.warns(UserWarning, match="infinite or NaN"):
        model = load(path)
    assert_array_equal(model.predict(NEW), expected)
    assert np.isfinite(model.decision_function(NEW)).all()
    if has_probabilities:
        assert_allclose(model.predict_proba(NEW), values[:, np.argsort(labels)], atol=5e-3)
    save(model, path)
    assert_array_equal(ask_libsvm(path, as_nodes(NEW), has_probabilities)[0], expected)


@pytest.mark.parametrize(
    ("rho", "label"),
    [("-inf", 1), ("-Infinity", 1), ("-1.#INF", 1), ("-1.#IND", -1), ("-nan(ind)", -1)],
)
def test_each_platforms_infinity_and_nan(rho, label):
    text = f"svm_type one_class\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho {rho}\nSV\n1 1:1\n"
    with pytest.warns(UserWarning, match="1 of its 1"):
        assert load(io.StringIO(text)).predict([[5], [-5]]).tolist() == [label, label]
    with pytest.warns(UserWarning, match="predict raises"):
        regressor = load(io.StringIO(text.replace("one_class", "nu_svr")))
    with pytest.raises(ValueError, match="overflow"):
        regressor.predict([[5]])


@pytest.mark.parametrize("kernel", [0, 1])
@pytest.mark.parametrize("labels", [*permutations([0, 1]), *permutations([0, 1, 2]), (1,)], ids=str)
def test_a_margin_of_zero_gives_libsvms_label(labels, kernel, path):
    k = len(labels)
    grid = np.array(list(product([-1.0, 0.0, 1.0], repeat=k)))
    svm_type = "-s 2 -n 0.5" if k == 1 else ""
    X, y = (np.array([[1.0], [-1.0]]), np.ones(2)) if k == 1 else (np.eye(k), np.array(labels))
    train(path, as_nodes(X), y, f"{svm_type} -t {kernel} -d 1 -g 1")
    expected, margins, _ = ask_libsvm(path, as_nodes(grid))
    assert (margins == 0).any()
    model = load(path)
    assert_array_equal(model.predict(grid), expected)
    session = pytest.importorskip("onnxruntime").InferenceSession(
        to_onnx(model, grid[:1]).SerializeToString()
    )
    assert_array_equal(session.run(None, {"X": grid})[0].ravel(), expected)
    save(model, path)
    assert_array_equal(ask_libsvm(path, as_nodes(grid))[0], expected)


def test_file_objects_are_read_from_where_they_stand_and_left_open(path):
    path.write_text(SMALL)
    expected, content = load(path).predict_proba(NEW), b"\xef\xbb\xbf" + SMALL.encode()
    after_a_title = io.StringIO("title\n" + SMALL)
    after_a_title.readline()
    packed = gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(content)))
    for file in after_a_title, io.BytesIO(content.replace(b"\n", b"\r")), packed:
        assert_array_equal(load(file).predict_proba(NEW), expected)
        assert not file.closed
    with pytest.raises(ValueError, match="The model file, line 4"):
        load(io.BytesIO(content.replace(b"0.5", b"\xff")))
    with pytest.raises(TypeError, match="path or an open file"):
        load(None)


@pytest.mark.parametrize("zero_based", [False, True])
def test_our_files_keep_empty_columns_at_both_ends(zero_based, path):
    X, y = problem(SVR, 2)
    save(model := SVR().fit(X * [0, 1, 0], y), path, zero_based=zero_based)
    assert_agrees(model, path, NEW, as_nodes(NEW, first=1 - zero_based))
    assert_allclose(load(path).predict(NEW), model.predict(NEW), atol=1e-12)


def test_data_wider_or_narrower_than_the_support_vectors(path):
    X, y = problem(SVR, 2)
    train(path, as_nodes(X[:, :2]), y, "-s 3")
    with pytest.raises(ValueError, match="X has 3 features"):
        load(path).predict(NEW)
    with pytest.warns(UserWarning, match="Pass zero_based=False"):
        assert_agrees(load(path, n_features=3), path, NEW, as_nodes(NEW))
    assert_agrees(load(path, n_features=3, zero_based=True), path, NEW, as_nodes(NEW, first=0))
    with pytest.raises(ValueError, match=r"line 8: .* needs 2 columns, but n_features is 1"):
        load(path, n_features=1)


def test_index_zero(path):
    X, y = problem(SVR, 2)
    train(path, as_nodes(X, first=0), y, "-s 3")
    assert_agrees(load(path), path, NEW, as_nodes(NEW, first=0))
    with pytest.raises(ValueError, match="line 8: there is an index 0"):
        load(path, zero_based=False)


@pytest.mark.parametrize(
    "text",
    [
        SMALL.replace("\n", "\r\n"),
        "\ufeff" + SMALL,
        SMALL.replace(" ", " \t ").replace("\n", "  \n ").replace(":", ": "),
        "\n" + SMALL.replace("\n", "\n\n"),
        SMALL.rstrip(),
        SMALL.replace("1:-1 2:1e-1 3:1", "3:1 1:-1 2:1e-1"),
    ],
    ids=["crlf", "bom", "spaces", "blank lines", "no final newline", "indices in any order"],
)
def test_other_spellings_read_the_same(text, path):
    path.write_bytes(SMALL.encode())
    expected = load(path).predict_proba(NEW)
    path.write_bytes(text.encode())
    assert_array_equal(load(path).predict_proba(NEW), expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (SMALL, "", "line 1: the file ends before its SV line"),
        (SMALL, "+1 1:0.5\n", "line 1: .*load_svmlight_file"),
        ("svm_type c_svc", "solver_type L2R_LR", "line 1: this is a LIBLINEAR model"),
        ("c_svc", "svc", "line 1: svm_type must be one of"),
        ("c_svc", "nu_svr", "line 6: nr_class must be 2"),
        ("degree 2", "degree 2.5", "line 3: degree must be a whole number"),
        ("gamma 0.5\n", "", "line 12: the header ends without gamma"),
        ("gamma 0.5", "gamma 0,5", "line 4: '0,5' is not a finite number"),
        ("gamma 0.5", "gamma -1", "line 4: gamma must not be negative"),
        ("coef0 1", "gamma 1", "line 5: gamma was already given in line 4"),
        ("nr_class 3", "nr_class 2000000000", "line 8: rho has 3 values"),
        ("total_sv 4", "total_sv 99999999999", "line 7: total_sv must be a whole number"),
        ("total_sv 4", "total_sv 5", "line 12: nr_sv adds up to 4"),
        ("rho 0.25", "rho none", "line 8: 'none' is not a number"),
        ("label 3", "label 1", "line 9: a label occurs twice"),
        ("probB 0.1 0.2 -0.3\n", "", "line 12: the header ends without probB"),
        ("SV\n", "SV ", "line 13: SV must stand alone"),
        ("polynomial", "precomputed", "line 14: .* must be 0:row"),
        ("1:1 3:-2", "3:1 1:-2 3:1", "line 14: index 3 occurs twice"),
        ("3:2\n", "3:nan\n", "line 17: 'nan' is not a finite number"),
        ("1:1 3:-2", "1:1 3:1_0", "line 14: '1_0' is not a number"),
        ("1:1 3:-2", "-1:1", "line 14: an index must be a whole number"),
        ("-0.75 1 2", "-0.75 2", "line 15: .* 2 coefficients .* not 1"),
        ("3:2\n", "3:", "line 17: .* whole index:value pairs"),
        ("-0.5 -1 3:2\n", "", "line 16: the file ends after 3 support vectors"),
        ("3:2\n", "3:2\n1 1\n", "line 18: total_sv is 4, but the file goes on"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_file_is_refused_with_its_line(old, new, message, path):
    path.write_text(SMALL.replace(old, new))
    with pytest.raises(ValueError, match=f"some.model, {message}"):
        load(path)


def test_large_claims_and_large_indices_take_no_memory(path):
    claims = SMALL.replace("total_sv 4", "total_sv 2000000003").replace("sv 1 ", "sv 2000000000 ")
    tracemalloc.start()
    try:
        path.write_text(claims)
        with pytest.raises(ValueError, match="ends after 4 support vectors"):
            load(path)
        path.write_text(SMALL.replace("polynomial", "linear").replace("3:2", "2000000000:2"))
        assert load(path).coef_.shape == (3, 2_000_000_000)
        assert tracemalloc.get_traced_memory()[1] < 1e7
    finally:
        tracemalloc.stop()


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kernel", ["linear", "polynomial", "rbf", "sigmoid"])
def test_a_hashed_index_takes_no_memory_to_predict_or_save(kernel, path):
    narrow, last = SMALL.replace("polynomial", kernel), 2**31 - 1
    expected = load(io.StringIO(narrow)).predict_proba(NEW)
    X = sparse.csr_array(NEW)
    X = sparse.csr_array(
        (X.data, np.where(X.indices == 2, last - 1, X.indices), X.indptr), (len(NEW), last)
    )

    def use():
        save(load(io.StringIO(narrow.replace(" 3:", f" {last}:"))), path)
        assert_allclose(load(path).predict_proba(X), expected)

    assert peak_bytes(use) < 1e7


@pytest.mark.parametrize(("classes", "vectors", "features"), [(2, 1500, 1), (150, 1, 250)])
def test_memory_follows_the_size_of_the_file(classes, vectors, features, path):
    line = "1 " * (classes - 1) + " ".join(f"{i + 1}:1" for i in range(features))
    path.write_text(
        f"svm_type c_svc\nkernel_type linear\nnr_class {classes}\ntotal_sv {classes * vectors}\n"
        f"rho{' 0' * (classes * (classes - 1) // 2)}\nlabel {' '.join(map(str, range(classes)))}\n"
        f"nr_sv{f' {vectors}' * classes}\nSV\n" + f"{line}\n" * (classes * vectors)
    )
    assert peak_bytes(lambda: load(path)) < 40 * path.stat().st_size


WORDS = [*SMALL.split(), "nu_svr", "linear", "precomputed", "0", "0:1", "-1", "1e999", "\n", ":"]
EDITS = st.tuples(
    st.integers(0, len(SMALL)),
    st.integers(0, 12),
    st.binary(max_size=3) | st.sampled_from(WORDS).map(str.encode),
)


@pytest.mark.filterwarnings("ignore:.*infinite or NaN")
@settings(max_examples=400)
@given(st.lists(EDITS, min_size=1, max_size=3))
def test_a_damaged_file_gives_a_line_or_a_model_that_can_be_saved(tmp_path_factory, edits):
    path, content = tmp_path_factory.getbasetemp() / "damaged.model", SMALL.encode()
    for start, length, inserted in edits:
        content = content[:start] + inserted + content[start + length :]
    path.write_bytes(content)
    try:
        model = load(path)
    except ValueError as error:
        assert "damaged.model, line " in str(error)
    else:
        save(model, path)
        assert_array_equal(load(path).intercept_, model.intercept_)


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (SVC(), ["a", "b", "c"], "not 32-bit integers"),
        (SVC(), ["1", "2", "3"], "not 32-bit integers"),
        (SVC(), [0, 1, 2**31], "not 32-bit integers"),
        (SVC(multi_class="ovr"), [0, 1, 2], "multi_class='ovr'"),
        (SVC(multi_class="dag"), [0, 1, 2], "multi_class='dag'"),
        (SVC(break_ties=True), [0, 1, 2], "break_ties"),
        (SVC(kernel=np.inner), [0, 1, 2], "kernel .*inner"),
        (LinearSVC(), [0, 1, 2], "not svmkit.*LinearSVC"),
    ],
)
def test_what_the_format_cannot_express_is_refused(model, labels, message, path):
    X, y, _ = noisy(40, classes=3)
    with pytest.raises((ValueError, TypeError), match=message):
        save(model.fit(X, np.array(labels)[y]), path)
    assert not list(path.parent.iterdir())


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def disk_is_full(descriptor):
        raise OSError("no space left")

    path.write_text("old")
    model = SVC().fit(*problem(SVC, 2))
    with pytest.raises(NotFittedError):
        save(SVC(), path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        save(model, path.parent / "absent" / "some.model")
    with pytest.raises(ValueError, match="not a regular file"):
        save(model, path.parent)
    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match="no space"):
        save(model, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]
