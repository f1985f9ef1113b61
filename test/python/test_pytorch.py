"""The back end of torch.compile, against eager PyTorch."""

import copy
import warnings

import irc_compiler as irc
import pytest
import torch
import torch.nn.functional as F
from irc_compiler.pytorch.entry_points import shared_context
from torch import nn

pytestmark = pytest.mark.filterwarnings("error::irc_compiler.Note")


@pytest.fixture(autouse=True)
def afresh():
    torch.compiler.reset()
    torch.manual_seed(0)


class Compilations:
    def __init__(self):
        self.count = 0
        self.options = {"cache": False, "progress": self.note}

    def note(self, stage, _done):
        self.count += stage == "plan_memory"


def check(function, *inputs, compiled=None, tolerance=1e-4):
    compiled = compiled or torch.compile(function, backend="irc", fullgraph=True)
    with torch.no_grad():
        got, want = compiled(*copy.deepcopy(inputs)), function(*copy.deepcopy(inputs))
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)


def pointwise(x, n):
    names = (
        "abs acos acosh asin asinh atan atanh ceil cos cosh erf exp exp2 expm1 floor isinf isnan"
    )
    names += " log log10 log1p log2 neg reciprocal round rsqrt sigmoid sign sin sinh sqrt tan tanh"
    layers = (F.gelu, F.silu, F.elu, F.softplus, F.mish, F.hardswish, F.relu6, F.leaky_relu, F.glu)
    return [getattr(torch, name)(value) for name in names.split() for value in (x, n)], [
        *(layer(x) for layer in layers),
        *(x**2, 2**x, n**2, n / 2, n // -2, x // 0.3, n % -3, torch.fmod(x, 0.3), x + n, 1 - n),
        *(torch.add(x, n, alpha=2), x.clamp(max=n), x > n, n == 1.5, torch.atan2(x, x.flip(0))),
        *(torch.where(x > 0, n, 0.5), (x > 0) + (n > 0), (x > 0) & ~(n > 0), n << 2, n.bool()),
        *(x.log().sign(), (n > 0).sign(), n.to(torch.uint8).sign()),
        *(x.masked_fill(n > 0, -torch.inf), (3 * x).int(), n.to(torch.uint8) + 1, x.double() * 0.1),
    ]


def views(x, n):
    wide = x[None, :, None].expand(2, -1, 3, -1)
    filled = x.clone()
    filled[1:3, ::2] = 7
    filled[0] += 1
    return [
        *(x.T + 1, x[-3:, 1::2] * 2, x[-1] * 2, x[9:] * 2, wide.flatten(1) * 2, x.repeat(2, 1, 3)),
        *(torch.cat([x, n, x[:0]]), torch.stack(x.unbind(1)), x.roll(2, 1), x.tril(1), filled),
        *(
            F.pad(x, (1, -2, 0, 3), value=2),
            F.pad(x[None], (2, 1), "reflect"),
            x.unfold(0, 2, 2) * 2,
        ),
        *(sum(x.chunk(3, 1)), torch.arange(2, 9, 3), torch.arange(0, 1, 0.25), torch.eye(3)),
    ]


def indexing(x, n):
    rows, cube = n[:, 0], x.reshape(4, 2, 3)
    order = torch.tensor([3, 0, 2])
    return [
        *(x[rows], x[:, n], x[rows, n[:, 1]], x[rows[:, None], n[0]], cube[rows, :, rows % 3]),
        *(
            x.gather(1, n.abs()),
            x.index_select(1, order),
            F.embedding(n.abs(), x),
            F.one_hot(order, 5),
        ),
        *(x.scatter(1, order[None], 9.0), x.scatter_add(0, n.abs()[:2, :3], x)),
        *(x.index_put((order,), x[0]), x.index_put((rows, rows), x[:, 0], accumulate=True)),
        *(x.index_put((x > 0,), torch.tensor(1.0)), x.index_add(1, order, x[:, :3])),
    ]


def reductions(x, n):
    return [
        *(
            x.sum(),
            n.sum(0),
            (x > 0).sum(1, keepdim=True),
            x.mean((0, 1)),
            x.prod(1),
            x.amax(0),
            x.min(),
        ),
        *(
            *x.max(1),
            x.argmin(),
            x.argmax(0, keepdim=True),
            (x > 1).any(1),
            (x > -2).all(),
            x.var(1),
        ),
        *(x.std(), x.norm(dim=1), x.logsumexp(0), x.cumsum(1), n.cumprod(0), x.softmax(0)),
        *(x.log_softmax(1), *x.topk(2), *x.sort(0, descending=True), F.normalize(x)),
    ]


def layers(x, _n):
    image = (x[:, None] * x[0, :, None]).reshape(1, 4, 6, 6)
    kernel, scale = x.reshape(4, 2, 3, 1), x[:, 0]
    attend = F.scaled_dot_product_attention
    return [
        *(
            F.conv2d(image, kernel, scale, 2, (1, 0), groups=2),
            F.conv1d(image[0, :, :2], kernel[..., 0]),
        ),
        *(
            F.conv_transpose2d(image, kernel, stride=2, output_padding=1),
            F.max_pool2d(image, 3, 2, ceil_mode=True),
        ),
        *(
            F.avg_pool2d(image[0], 3, 2, 1, count_include_pad=False),
            F.adaptive_avg_pool2d(image, (4, 5)),
        ),
        *(
            F.adaptive_avg_pool2d(image, 3),
            F.group_norm(image, 2, scale, scale),
            F.instance_norm(image),
        ),
        *(
            F.batch_norm(image, scale, scale.exp()),
            F.layer_norm(x, [6], None, x[0]),
            F.rms_norm(x, [6], x[0]),
        ),
        *(F.interpolate(image, (9, 4), mode=mode) for mode in ("nearest", "bilinear", "bicubic")),
        *(
            F.adaptive_avg_pool2d(image.to(memory_format=torch.channels_last), 1) * 2,
            F.pixel_shuffle(image, 2),
            torch.einsum("ab,cb->ca", x, x),
            torch.addmm(scale, x, x.T, beta=2),
        ),
        *(
            attend(image, image, image, is_causal=True),
            attend(image, image, image, image[0, 0] > 0.5),
        ),
        attend(image, image[:, :2], image[:, 2:], scale=0.5, enable_gqa=True),
    ]


@pytest.mark.parametrize("function", [pointwise, views, indexing, reductions, layers])
def test_operators(function):
    check(function, torch.randn(4, 6), torch.randint(-3, 4, (4, 6)))


def test_pytorchs_fused_transformer_layers():
    attention = nn.MultiheadAttention(8, 2, batch_first=True).eval()
    late = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    early = nn.TransformerEncoderLayer(
        8, 2, 16, 0, "gelu", batch_first=True, norm_first=True
    ).eval()

    def function(x, padding, future):
        return (
            attention(x, x, x, padding),
            attention(x, x, x, need_weights=False)[0],
            late(x, src_key_padding_mask=padding),
            early(x, future),
        )

    padding = torch.arange(3) >= torch.tensor([[3], [2]])
    check(function, torch.randn(2, 3, 8), padding, torch.ones(3, 3).triu(1).bool())


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 16)
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(16, 48), nn.LayerNorm(48)) for _ in range(2)
        )
        self.register_buffer("shift", torch.zeros(16))

    def forward(self, ids):
        x = self.embedding(ids) + torch.arange(ids.shape[1])[:, None] / ids.shape[1] + self.shift
        for layer in self.layers:
            q, k, v = layer(x).view(*ids.shape, 3, 2, 8).permute(2, 0, 3, 1, 4)
            x = x + F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(x.shape)
        return x[:, 1:], x.mean(1)


def test_sizes_vary_in_one_program():
    module, compilations = Block().eval(), Compilations()
    compiled = torch.compile(module, backend="irc", dynamic=True, options=compilations.options)
    for shape, count in [((2, 5), 1), ((3, 16), 1), ((7, 3), 1), ((2, 40), 2), ((4, 9), 2)]:
        check(module, torch.randint(20, shape), compiled=compiled)
        assert compilations.count == count


def test_an_integer_argument_may_vary():
    compiled = torch.compile(lambda x, n: x * n, backend="irc", dynamic=True)
    for n in (3, 5, -2, 0, 10**9):
        check(lambda x, n: x * n, torch.randn(3), n, compiled=compiled)


def test_a_float_may_follow_from_a_size():
    def function(x):
        return x / len(x) ** 0.5

    compiled = torch.compile(function, backend="irc", dynamic=True)
    for count in (3, 5):
        check(function, torch.randn(count), compiled=compiled)


def test_weights_follow_the_module():
    modules, ids = [Block().eval(), Block().eval()], torch.randint(20, (2, 5))
    compilations = Compilations()
    compiled = [torch.compile(m, backend="irc", options=compilations.options) for m in modules]
    for module, fast in [*zip(modules, compiled, strict=True)] * 2:
        check(module, ids, compiled=fast)
    assert compilations.count == 2
    modules[0].embedding.load_state_dict(modules[1].embedding.state_dict())
    with pytest.warns(irc.Note, match="a parameter has changed"):
        check(modules[0], ids, compiled=compiled[0])
    for _ in range(3):
        modules[0].shift += 1
        check(modules[0], ids, compiled=compiled[0])
    assert compilations.count == 4


def test_strides_aliases_and_mutation_are_kept():
    def function(x, y):
        y.mul_(2)
        z = x.relu()
        return z, z.permute(0, 2, 3, 1).view(-1), x[0], y

    x, y = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last), torch.ones(6)
    z, flat, row, _ = torch.compile(function, backend="irc", fullgraph=True)(x, y[::2])
    torch.testing.assert_close(z, x.relu(), check_stride=True)
    assert (flat.data_ptr(), row.data_ptr()) == (z.data_ptr(), x.data_ptr())
    assert y.tolist() == [2, 1] * 3


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_floats(dtype):
    check(
        nn.Sequential(nn.Linear(8, 8), nn.GELU()).to(dtype),
        torch.randn(3, 8, dtype=dtype),
        tolerance=2e-2,
    )


def test_an_unsupported_operator_stays_in_pytorch():
    def function(x):
        return torch.lgamma(torch.lgamma(x.exp()).T + 9) * x.T

    with pytest.warns(irc.Note, match=r"leaves aten\.lgamma\.default to PyTorch") as caught:
        check(function, torch.randn(3, 4))
    assert sum(warning.category is irc.Note for warning in caught) == 1


def test_graph_breaks_share_a_context():
    layer = nn.Linear(512, 512, bias=False)

    def function(x):
        y = layer(x)
        torch._dynamo.graph_break()
        return layer(y[:1].relu())

    context = shared_context(3, -1)
    check(
        function,
        torch.randn(4, 512),
        compiled=torch.compile(function, backend="irc", options={"threads": 3}),
    )
    assert layer.weight.nbytes <= context.weight_bytes < 1.5 * layer.weight.nbytes


def test_it_is_for_inference():
    module, x = nn.Linear(4, 4), torch.randn(2, 4)
    y = torch.compile(module, backend="irc")(x)
    torch.testing.assert_close(y, module(x))
    with pytest.raises(RuntimeError, match="for inference"):
        (y + module(x)).sum().backward()
    with torch.inference_mode():
        torch.testing.assert_close(torch.compile(module, backend="irc")(x.clone()), y)


def test_a_token_outside_its_table_is_an_error():
    with pytest.raises(irc.InputError, match="table of 20 rows"), torch.no_grad():
        torch.compile(Block().eval(), backend="irc")(torch.tensor([[1, 20]]))


def test_a_report_has_the_modules_names():
    report = irc.report(
        Block().eval(), torch.randint(20, (2, 5)), options={"iterations": 5, "ceilings": "off"}
    )
    sources = [source["name"] for row in report.json["instructions"] for source in row["sources"]]
    assert {"embedding", "layers/0/0", "layers/1/1"} <= {
        name.rpartition("/")[0] for name in sources
    }
    with pytest.raises(irc.InputError, match=r"cannot run aten\.erfinv"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        irc.report(
            type("Odd", (nn.Module,), {"forward": lambda _, x: x.erfinv()})(), torch.zeros(2)
        )


def test_tritons_llvm_shares_the_process():
    triton = pytest.importorskip("triton._C.libtriton")
    triton.llvm.init_targets()
    check(torch.tanh, torch.randn(5))
    assert triton.llvm.context() is not None
