"""Whole kinds of program against PyTorch: sizes that vary, complex numbers, loops and draws."""

import numpy as np
import pytest
import torch
from exporting import Function, command, export_pt2, exported
from judges import assert_agree, load_with_coremltools, run_with_executorch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

import aneroid

pytestmark = pytest.mark.usefixtures("in_scratch")


def as_reals(results):
    results = results if isinstance(results, tuple | list) else [results]
    return [torch.view_as_real(y.resolve_conj()) if y.is_complex() else y for y in results]


def require_right(model, steps, program=None, **options):
    """Compiles in fp32 on the first step, and holds every step to PyTorch."""
    program = program or exported(model, steps[0])
    aneroid.compile(program, None, "m.pte", precision="fp32", run=False, **options)
    load_with_coremltools("m.pte")
    for step in steps:
        expected = as_reals(model(*[x.clone() for x in step]))
        for given, right in zip(aneroid.run("m.pte", step), expected, strict=True):
            torch.testing.assert_close(torch.tensor(given), right, rtol=2e-4, atol=2e-4)


def op_counts(path="m.pte"):
    return aneroid.inspect(path).data["op_counts"]


def windows(x):
    """As Swin cuts an image, at a rank of 6."""
    x = F.interpolate(x, scale_factor=2)
    _, channels, height, width = x.shape
    tiles = x.reshape(2, channels, height // 2, 2, width // 2, 2).permute(0, 2, 4, 3, 5, 1)
    tiles = (tiles * tiles.mean(3, keepdim=True)).softmax(-1)[..., 1:, :]
    return (torch.cat([tiles, tiles @ tiles.mT @ tiles], 3).flip(2).sum(4),)


def resized(**options):
    return lambda x: F.interpolate(x, **options)


FLEXIBLE = {
    "double": resized(scale_factor=2, mode="bilinear"),
    "nearest": resized(scale_factor=1.5),
    "exact": resized(scale_factor=0.75, mode="nearest-exact"),
    "to a size": resized(size=(9, 7), mode="bilinear", align_corners=True),
    "cubic": resized(scale_factor=1.25, mode="bicubic"),
    "antialiased": resized(size=(5, 9), mode="bicubic", antialias=True),
    "area": resized(scale_factor=0.5, mode="area"),
    "back to its size": lambda x: F.interpolate(x[..., :3, :4], x.shape[2:], mode="bilinear"),
    "a line": lambda x: F.interpolate(x.flatten(2), scale_factor=3, mode="linear"),
    "ceiling": lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    "mean to the ceiling": lambda x: F.avg_pool2d(x, 2, 3, 1, ceil_mode=True),
    "dilated": lambda x: F.max_pool2d(x, 2, 1, 1, 2, return_indices=True),
    "adaptive": lambda x: (F.adaptive_avg_pool2d(x, 3), *F.adaptive_max_pool2d(x, 3, True)),
    "unpool": lambda x: F.max_unpool2d(
        *F.max_pool2d(x, 2, return_indices=True), 2, 2, 0, x.shape[2:]
    ),
    "to a length": lambda x: F.pad(x, (1, 20 - x.shape[3]), value=2.0),
    "integers to a multiple": lambda x: F.pad((x * 9).long(), (0, -x.shape[3] % 4), value=7),
    "mirror": lambda x: F.pad(x, (x.shape[3] // 3, 1, 0, x.shape[2] // 2), "reflect"),
    "roll": lambda x: (x.roll((8, -3), (2, 3)), x.roll(x.shape[2], 3), x.roll(5)),
    "split": lambda x: x.tensor_split(3, 3),
    "unfold": lambda x: F.unfold(x, 3, padding=1, stride=2),
    "diagonal": lambda x: x.diagonal(1, 2, 3),
    "scans": lambda x: (x.cumprod(2), x.logcumsumexp(3), *x.cummax(3)),
    "sample": lambda x: F.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), "bicubic", "reflection"),
    "spectrum": lambda x: torch.fft.irfft2(torch.fft.rfft2(x) * 2j, x.shape[2:]),
    "a rank of 6": windows,
    "an output of that rank": lambda x: x[:, :, None, None, :4].expand(2, 3, 2, 1, 4, -1) + 1,
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x),
    "out": lambda x: torch.add(x, 1, out=(x * 2)[:]) * 3,
}


@pytest.mark.parametrize("name", FLEXIBLE)
def test_sizes_that_vary(name):
    steps = [(torch.randn(2, 3, *size),) for size in ((11, 13), (8, 8), (9, 16), (16, 10))]
    sizes = (({2: Dim.AUTO(min=8, max=16), 3: Dim.AUTO(min=8, max=16)},),)
    program = exported(FLEXIBLE[name], steps[0], dynamic_shapes=sizes)
    require_right(FLEXIBLE[name], steps, program)


@pytest.mark.parametrize(("kind", "op"), [(nn.LSTM, "lstm"), (nn.GRU, "gru"), (nn.RNN, "rnn")])
def test_only_a_long_recurrence_leaves_the_engine_for_core_mls_own_op(kind, op):
    class Both(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = kind(5, 6, 2, batch_first=True, bidirectional=True)

        def forward(self, x):
            return torch.utils._pytree.tree_leaves(self.layers(x))

    for steps, count in ((3, 0), (70, 4)):
        require_right(Both(), [(torch.randn(2, steps, 5),)])
        assert op_counts().get(op, 0) == count


def pair(x):
    return torch.complex(x, x.flip(0).cos())


def written_through_views(x):
    z = torch.view_as_complex(x.reshape(4, 3, 2))
    z[1:] *= z[0].clone() + 1j
    z.imag[0] += 2
    return x, z


COMPLEX = {
    "arithmetic": lambda x: (pair(x) * pair(-x) + 2j - x) / (pair(x) + 3),
    "functions": lambda x: (pair(x).exp(), pair(x).log(), pair(x).sqrt(), pair(x) ** 1.5),
    "polar": lambda x: torch.polar(pair(x).abs() * 2, pair(x).conj().angle()),
    "moves": lambda x: F.pad(torch.cat([pair(x), x]).T[1:, [0, 5]], (1, 1), value=2.0).mean(0),
    "choices": lambda x: torch.where(x > 0, pair(x), 1j) + torch.ones_like(pair(x)),
    "products": lambda x: torch.einsum("ij,jk->ki", pair(x) @ pair(x).T, pair(x)),
    "writes": written_through_views,
    "a long transform": lambda x: torch.fft.irfft(torch.fft.rfft(x, 3000, norm="ortho"), 2500),
}


@pytest.mark.parametrize("name", COMPLEX)
def test_complex_numbers(name):
    require_right(COMPLEX[name], [(torch.randn(4, 6),), (torch.randn(4, 6),)])


def test_complex_weights_and_inputs_are_pairs():
    class Rotary(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("turns", torch.randn(6, 3, dtype=torch.cfloat).T[1:])

        def forward(self, z):
            return z * self.turns

    model, z = Rotary(), torch.randn(2, 6, dtype=torch.cfloat)
    assert aneroid.compile(model, (z,), "m.pte").verdict == "agrees"
    model.turns = model.turns.contiguous()
    command("compile", export_pt2("m.pt2", model, (z,)), "-o", "m.pte")
    assert_agree(run_with_executorch("m.pte", [as_reals(z)])[0], as_reals(model(z)))


def test_a_write_behind_a_real_view_of_complex_numbers_is_refused():
    def write(x):
        z = pair(x)
        pairs = torch.view_as_real(z)
        z += 1
        return pairs

    with pytest.raises(aneroid.Error, match="clone it first"):
        aneroid.compile(Function(write), (torch.randn(4),), "m.pte")


@pytest.mark.parametrize(
    "options",
    [{"hop_length": 5, "win_length": 12, "normalized": True}, {"hop_length": 4, "onesided": False}],
)
def test_a_spectrogram_and_its_inverse_at_any_length(options):
    def there_and_back(x):
        given = {"n_fft": 16, "window": torch.hann_window(options.get("win_length", 16)), **options}
        spectrum = torch.stft(x, **given, return_complex=True)
        return spectrum, torch.istft(spectrum * spectrum.abs(), **given)

    steps = [(torch.randn(2, length),) for length in (67, 40, 100)]
    require_right(there_and_back, steps[:1])

    def there(x):
        return torch.stft(x, 16, options["hop_length"], return_complex=True)

    require_right(
        there, steps, exported(there, steps[0], dynamic_shapes=(({1: Dim.AUTO(max=100)},),))
    )


def test_the_faint_frequencies_of_a_log_spectrum_survive_in_an_fp16_model():
    mixing = torch.eye(65) + torch.eye(65).roll(1, 0)

    def log_power(x):
        power = torch.stft(x, 128, window=torch.hann_window(128), return_complex=True).abs() ** 2
        return (mixing @ power).clamp(min=1e-10).log10()

    tone = torch.arange(1024.0).mul(0.4).sin() + 1e-4 * torch.randn(1024)
    aneroid.compile(Function(log_power), (torch.randn(1024),), "m.pte", weights="int8")
    np.testing.assert_allclose(aneroid.run("m.pte", (tone,))[0], log_power(tone), atol=0.05)


def doubling(condition):
    def function(x):
        start = (torch.zeros((), dtype=torch.int64), x)
        return torch.while_loop(condition, lambda i, y: (i + 1, y * 2), start)

    return function


def test_a_loop_that_a_counter_bounds_may_end_sooner():
    function = doubling(lambda i, y: (i < 6) & (y.sum() < 20))
    require_right(function, [(torch.full((3,), value),) for value in (1.0, 0.001, 50.0)])
    with pytest.raises(aneroid.Error, match="only if a counter ends it"):
        aneroid.compile(
            exported(doubling(lambda _, y: y.sum() < 20), [torch.ones(3)]), None, "m.pte"
        )


def test_experts_get_their_own_rows_without_a_gather():
    experts = torch.randn(3, 8, 16).bfloat16()

    def function(x, ends):
        return torch._grouped_mm(x.bfloat16(), experts, ends).float()

    x, ends = torch.randn(6, 8), torch.tensor([2, 2, 6], dtype=torch.int32)
    aneroid.compile(exported(function, (x, ends)), None, "m.pte", run=False)
    assert "gather" not in op_counts()
    for own in (ends, torch.tensor([0, 5, 6], dtype=torch.int32)):
        owners = torch.bucketize(torch.arange(6), own, right=True)
        right = (x[:, None] @ experts[owners].float())[:, 0]
        assert_agree(aneroid.run("m.pte", (x, own)), [right])


def test_activations_of_8_bits_stay_quantised():
    def function(x):
        return torch.fake_quantize_per_tensor_affine(x, 0.03, 5, -100, 127)

    require_right(function, [(torch.randn(50) * 3,)])
    assert (op_counts()["quantize"], op_counts()["dequantize"]) == (1, 1)
    require_right(function, [(torch.randn(50) * 3,)], os="ios16")


def test_pytorch_spells_out_what_has_no_lowering_and_leaves_the_rest_whole():
    def function(x, labels):
        return F.cross_entropy(F.layer_norm(x, [5]), labels)

    step = (torch.randn(4, 5), torch.tensor([0, 4, 1, 1]))
    require_right(function, [step])
    assert op_counts()["layer_norm"] == 1
    failure = command("compile", export_pt2("m.pt2", function, step), "-o", "m.pte", exits=2)
    assert "cross_entropy_loss" in failure.stderr
    assert "aneroid.compile" in failure.stderr


def test_only_what_reaches_an_output_needs_a_lowering():
    def function(x):
        torch._check_tensor_all(x.isfinite())
        torch.linalg.svdvals(x)
        return x + 1

    command("compile", export_pt2("m.pt2", function, (torch.ones(2, 2),)), "-o", "m.pte")
    assert aneroid.run("m.pte", (torch.ones(2, 2),))[0].tolist() == [[2, 2], [2, 2]]


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: torch.randint(5000, 5004, x.shape) + x.long(),
        lambda x: torch.bernoulli(x + 0.2),
        lambda x: x.clone().bernoulli_(),
        lambda x: x.clone().uniform_(-1, 3),
        lambda x: x.clone().exponential_(4),
        lambda x: torch.normal(x + 3, 0.5),
        lambda x: torch.multinomial(x[:, None] + torch.tensor([0.1, 0.0, 0.6, 0.3]), 2)[:, 1],
        lambda x: torch.multinomial(x[:3] + torch.tensor([0.7, 0.0, 0.3]), 20000, True),
    ],
)
def test_draws_have_pytorchs_distribution(draw):
    x = torch.zeros(20000)
    aneroid.compile(exported(draw, (x,)), None, "m.pte", run=False)
    ours = aneroid.run("m.pte", (x,))[0].astype(np.float64)
    right = draw(x).double().numpy()
    for edge in np.quantile(right, [0, 0.1, 0.5, 0.9, 1]):
        assert np.mean(ours <= edge) == pytest.approx(np.mean(right <= edge), abs=0.02)


def test_an_output_that_an_input_sizes_needs_a_bound_for_executorch():
    def ones(count, most=None):
        length = count.item()
        torch._check(length >= 1)
        if most:
            torch._check(length <= most)
        return torch.ones(length) * count

    example = (torch.tensor(3),)
    with pytest.raises(aneroid.Error, match=r"torch\._check"):
        aneroid.compile(Function(ones), example, "m.pte")
    aneroid.compile(Function(lambda count: ones(count, 50)), example, "m.pte")
    assert aneroid.run("m.pte", (torch.tensor(40),))[0].tolist() == [40] * 40


def test_a_rank_that_the_host_restores_runs_in_executorch():
    function, x = FLEXIBLE["an output of that rank"], torch.randn(2, 3, 4, 9)
    program = exported(function, [x[..., :5].clone()], dynamic_shapes=(({3: Dim("n", max=9)},),))
    aneroid.compile(program, None, "m.pte")
    assert_agree(run_with_executorch("m.pte", [(x,)])[0], [function(x)])


@pytest.mark.parametrize("rows", [[5], [7, 2, 7]])
def test_layers_write_their_caches_without_leaving_the_engine(rows):
    class Cached(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(nn.Linear(2048, 2048) for _ in range(6))

        def forward(self, x, rows, cache):
            for layer in self.layers:
                cache = cache.index_copy(0, rows, layer(x))
                x = x + cache[:8].mean(0)
            return x, cache

    model, x = Cached(), torch.randn(len(rows), 2048)
    x[0] = x[-1]  # PyTorch leaves open which of two writes to one row wins.
    step = (x, torch.tensor(rows), torch.randn(512, 2048))
    aneroid.compile(model, step, "m.pte")
    assert "scatter" not in op_counts()
    assert_agree(aneroid.run("m.pte", step), model(*step))


def test_enumerated_shapes_get_no_computed_reshape_and_no_layer_norm():
    def function(x):
        heads = x.view(1, x.shape[1], 4, 8).softmax(-1).flatten(2)
        return F.layer_norm(heads * 50, [32], torch.linspace(1, 2, 32), torch.ones(32))

    shapes = [(1, 4, 32), (1, 16, 32)]
    program = exported(
        function, [torch.randn(shapes[0])], dynamic_shapes=(({1: Dim("n", max=16)},),)
    )
    aneroid.compile(program, None, "m.pte", enumerated_shapes={"inputs_0": shapes})
    assert not {"shape", "layer_norm"} & set(op_counts())
    for x in map(torch.randn, shapes):
        assert_agree(aneroid.run("m.pte", (x,)), [function(x)])


def test_a_window_of_nothing_but_padding_is_refused():
    program = exported(lambda x: F.max_pool1d(x, 2, 1, 1, 3), [torch.randn(1, 1, 2)])
    with pytest.raises(aneroid.Error, match="only padding"):
        aneroid.compile(program, None, "m.pte")
