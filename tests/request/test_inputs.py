import pytest

from sphinx_modelgraph import ModelGraphError
from sphinx_modelgraph.request import parse_inputs


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        *(
            (text, "float[1,3,8,8]")
            for text in (
                *("1,3,8,8", "1x3x8x8", "1×3×8×8", "(1, 3, 8, 8)", "[1,3,8,8]", "1 3 8 8"),
                *("torch.Size([1, 3, 8, 8])", "float[1,3,8,8]", "1 x 3 x 8 x 8"),
            )
        ),
        ("1,3; 1,10", "float[1,3], float[1,10]"),
        ("(1,3), (1,10)", "float[1,3], float[1,10]"),
        ("B,6; int64[B,2]", "float[B,6], int64[B,2]"),
        ("int64[1] ; 1x3x8x8; on=False", "int64[1], float[1,3,8,8], on=False"),
        ("float[2]; 5; True, None", "float[2], 5, True, None"),
        ("Bx3xHxW", "float[B,3,H,W]"),
        ("long[B,T], m=bool[B,T], on=False", "int64[B,T], m=bool[B,T], on=False"),
        ("int64[]", "int64[]"),
        ("int64[B,T](0, 100)", "int64[B,T](0, 100)"),
        ("[float[3,30,40]]", "[float[3,30,40]]"),
        ("float[2], (1, 2), {'a': int8[1]}", "float[2], (1, 2), {'a': int8[1]}"),
        ("name='float[1]; x'", "name='float[1]; x'"),
    ],
)
def test_each_spelling_has_one_normal_form(text, normal):
    assert str(parse_inputs(text)) == normal
    assert str(parse_inputs(normal)) == normal


def test_named_axes_have_usual_sizes_unless_told():
    inputs = parse_inputs("B,N,H,W,T,S")
    assert inputs.axis_sizes({"S": 5}) == {"B": 2, "N": 2, "H": 224, "W": 224, "T": 16, "S": 5}


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("x=1,3,224,224", "x=float[1,3,224,224]"),
        ("1,,3", "a size is missing"),
        ("1,3.5", "neither a whole number nor a name"),
        ("-1,3", "name the axis"),
        ("B,text", "holds an 'x'"),
        ("flaot[1]", "Did you mean 'float'"),
        ("int64[1](5, 1)", "the lower first"),
        ("float[1], on=false", "Did you mean 'False'"),
        ("x=__import__('os').getcwd()", "neither a literal"),
        ("float[1], a=1, a=2", "twice"),
        ("1," * 40, "limit is 32"),
        ("9" * 30, "past the limit"),
        pytest.param("1," * 10_000, "limit is 10,000", id="long"),
    ],
)
def test_a_bad_input_says_what_to_write(text, advice):
    with pytest.raises(ModelGraphError) as error:
        parse_inputs(text)
    assert advice in str(error.value)
