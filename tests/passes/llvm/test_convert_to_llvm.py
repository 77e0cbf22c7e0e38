import pytest
from xdsl.context import Context

from lamina import Error
from lamina.dialects import facts
from lamina.passes.llvm.convert_to_llvm import ConvertToLlvmPass
from lamina.signature import Signature
from lamina.text import parse_module
from tests.backends.llvm.handwritten import lowered


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("%x = memref.load %a[%n] : memref<?xf32>\n%y = math.rsqrt %x : f32", "rsqrt' op cannot be converted"),
        ("%m = memref.alloc() : memref<2x2xf32>", "the type memref<2x2xf32> cannot be converted"),
        ("memref.dealloc %a : memref<?xf32>", "of an argument or a global"),
    ],
)
def test_what_has_no_conversion_is_named(body, complaint):
    with pytest.raises(Error, match=complaint):
        lowered(body, a="f32")


@pytest.mark.parametrize(("name", "complaint"), [("f", r"to have the type \(i64\)"), ("g", "no function @g")])
def test_the_entry_function_must_agree_with_the_signature(name, complaint):
    module = parse_module("func.func @f(%x: f32) { func.return }", "edited.mlir")
    facts.put(module, facts.SIGNATURE, Signature(name, (), (), ()).to_data())
    with pytest.raises(Error, match=complaint):
        ConvertToLlvmPass().apply(Context(), module)
