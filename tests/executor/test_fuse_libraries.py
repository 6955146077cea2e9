"""Calls into other libraries from a fused function give the same bits, and leave the same inputs."""

import runpy

import numpy as np
import pytest

import executor

pd = pytest.importorskip("pandas")
pytest.importorskip("scipy.sparse")
pytest.importorskip("sklearn")

PROGRAM = """
import numpy as np, pandas as pd, scipy
from sklearn import cluster, decomposition, impute, linear_model, metrics, preprocessing, utils

def call(x, v):
    y = x * x + 0.5
    result = {}
    return result, y, y * 2 - x
"""

# `x` is an argument, `v` a view of it, and `y` a fused result. Many of these write, or promise not to.
CALLS = """
np.asarray(x) is x
np.array(y, copy=True).__isub__(1)
np.ascontiguousarray(x).__imul__(2)
np.require(y, requirements="O") is y
np.nan_to_num(y, copy=False) is y
np.copyto(x, y * 2 + 1)
np.putmask(x, y * 2 > 2, 0)
np.place(y, x > 1, [1, 2])
np.fill_diagonal(x, 7)
np.add.at(v, [1, 1, 2], 1)
np.clip(y * 2 - 1, 1, 2, out=x)
np.cumsum(y, axis=1, out=y)
np.median(y, overwrite_input=True)
np.percentile(x * 2 + y, [10, 90])
np.sort(y - x * 2, axis=0)
y.partition(3)
y.byteswap(inplace=True).byteswap(inplace=True)
np.random.default_rng(0).shuffle(x)
np.random.default_rng(0).normal(x * 2 + 1, y)
np.einsum("ij,ij->j", x, y * y + 1)
np.linalg.norm(x - y * 2, axis=1)
np.linalg.lstsq(x, y[:, 0], rcond=None)
np.linalg.qr(y).R
np.fft.rfft(v * 2 - 1)
np.cov(y, rowvar=False)
np.histogram(x * y + 1, 9)
np.unique(np.floor(y * 4), return_counts=True)
np.gradient(y, axis=0)
np.pad(y, 1, mode="edge")
np.interp(v * v - 1, [0, 1], [2, 3])
np.ma.masked_greater(y, 2, copy=False).__iadd__(1).filled()
np.lib.stride_tricks.sliding_window_view(v, 3).sum(1)
np.frombuffer(y).__iadd__(1)
np.where(x * 2 > y, np.sqrt(y) + 1, -x * 2)
np.polyfit(x[:, 0], y[:, 0] * 2 + 1, 2)
scipy.signal.welch(v)
scipy.signal.coherence(v, y.ravel())
scipy.signal.detrend(y, axis=0, overwrite_data=True)
scipy.signal.lfilter([1, 2], [1, 0.5], v * 2 + 1)
scipy.signal.fftconvolve(v, v[:9])
scipy.signal.savgol_filter(y, 5, 2)
scipy.fft.dct(y, overwrite_x=True)
scipy.fft.rfft2(x)
scipy.linalg.svdvals(y)
scipy.linalg.qr(y.T, mode="r", overwrite_a=True)
scipy.linalg.blas.daxpy(y.ravel(), v)
scipy.ndimage.gaussian_filter(x, 1, output=x)
scipy.ndimage.laplace(y * 2 + x)
scipy.ndimage.label(y * 2 > 4)
scipy.special.softmax(y - x * 2, axis=1)
scipy.special.logsumexp(y, axis=0)
scipy.special.gammaln(y) + scipy.special.expit(x)
scipy.special.xlogy(x, y * 2) - scipy.special.j0(y)
scipy.special.erf(y * 2, out=x)
scipy.stats.zscore(y)
scipy.stats.norm.cdf(x * 2 - y)
scipy.stats.skew(y)
scipy.integrate.simpson(y, axis=0)
scipy.spatial.distance.cdist(y, x[:2])
scipy.sparse.csr_array(np.floor(y - 1)) @ x[0]
pd.array(v, dtype="float64", copy=True).__setitem__(slice(5), 0)
pd.array(v, dtype="float64", copy=False).__setitem__(slice(5), 0)
pd.Series(v, copy=True).__imul__(2)
(kept := pd.Series(v, copy=False)).iloc.__setitem__(0, 9)
(kept := pd.DataFrame(x)).iloc.__setitem__((0, 0), 9)
(kept := pd.DataFrame(y, copy=False)).clip(1, 2, inplace=True)
pd.DataFrame(y).mean()
pd.DataFrame(y * 2 + x).cov()
pd.DataFrame({"a": v, "b": v * v + 1}).eval("a + b")
pd.DataFrame(x).query("index < @y.shape[1]")
pd.Series(v * 2 + 1).rolling(5).mean()
pd.Series(v).ewm(span=3).mean()
pd.Series(v).groupby(np.floor(v * 3)).sum()
pd.Series(v) * 2 + v * 3
pd.Series(v).to_numpy(copy=True).__iadd__(1)
pd.Index(v, copy=True).to_numpy().base is v
pd.cut(v * 2 + 1, 4, labels=False)
pd.factorize(np.rint(v * 9))
pd.to_numeric(v, downcast="float")
pd.isna(y * 2 + 1)
utils.check_array(x) is x
utils.check_array(x, copy=True).__isub__(1)
utils.as_float_array(y).__isub__(1)
utils.shuffle(y, random_state=0)
preprocessing.scale(x)
preprocessing.scale(x, copy=False)
preprocessing.normalize(y, copy=False)
preprocessing.binarize(x, threshold=1)
preprocessing.StandardScaler().fit_transform(y * 2 + 1)
preprocessing.MinMaxScaler(copy=False).fit_transform(x)
preprocessing.MaxAbsScaler().fit_transform(y)
impute.SimpleImputer(copy=False).fit_transform(y)
linear_model.LinearRegression().fit(x, y[:, 0]).coef_
linear_model.LinearRegression(copy_X=False).fit(x, y[:, 0]).coef_
linear_model.Ridge().fit(y, x[:, 0]).predict(x * 2 - y)
decomposition.PCA(2, svd_solver="full").fit_transform(x)
decomposition.PCA(2, svd_solver="full", copy=False).fit_transform(y)
cluster.kmeans_plusplus(y, 2, random_state=0)
metrics.mean_squared_error(x, y * 2 - 1)
metrics.pairwise.cosine_similarity(y, x[:2])
""".strip().splitlines()


def facts(value):
    if isinstance(value, list | tuple):
        return [facts(item) for item in value]
    if isinstance(value, pd.Series | pd.DataFrame):
        return type(value), facts(value.to_numpy())
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.shape, value.strides, hash(value.tobytes())
    return type(value), value


def test_there_are_a_hundred():
    assert len(set(CALLS)) == 100


@pytest.mark.parametrize("call", CALLS)
def test_a_library_call(call, tmp_path, monkeypatch):
    monkeypatch.setattr("executor.fusing.expression.LEAST_WORK", 0)
    path = tmp_path / "program.py"
    path.write_text(PROGRAM.format(call))
    plain = runpy.run_path(str(path))["call"]
    fused, outcomes = executor.fuse(plain), []
    for function in (plain, fused):
        x = np.random.default_rng(0).random((16_400, 16)) + 0.5
        outcomes.append(facts([function(x, x.ravel()), x]))
    assert outcomes[0] == outcomes[1]
    assert "x * x + 0.5: fused" in executor.explain_fusion(fused)
