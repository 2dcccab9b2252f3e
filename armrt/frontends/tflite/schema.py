"""The parts of the .tflite schema that armrt reads: names in the order of their numbers, and table layouts."""

from __future__ import annotations

import functools

from armrt.core.tensor import DataType

OPERATORS = """
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR
    FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC
    LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH
    SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER
    BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE
    BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM
    ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE
    TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK
    LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL
    FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL
    REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND
    HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM
    BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS
    HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE
    ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU
    DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2
    UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE
    STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE
    STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE
    STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG
    STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT
    STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT
    STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA STABLEHLO_DOT_GENERAL
    STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE
    STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE
""".split()  # noqa: SIM905

TENSOR_TYPES = """
    float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 uint64 resource variant
    uint32 uint16 int4 bfloat16 int2 uint4 float8_e4m3fn float8_e5m2
""".split()  # noqa: SIM905

DATA_TYPES = {
    "float32": DataType.FLOAT32,
    "float16": DataType.FLOAT16,
    "bfloat16": DataType.BFLOAT16,
    "int8": DataType.QASYMMS8,
    "uint8": DataType.QASYMMU8,
    "int16": DataType.QSYMMS16,
    "int32": DataType.SIGNED32,
    "int64": DataType.SIGNED64,
    "bool": DataType.BOOLEAN,
}

HANDLE_TYPES = ("resource", "variant")  # variables and lists

# One-byte fields that are read as names.
ENUMS = {
    "activation": ("none", "relu", "relu_n1_to_1", "relu6", "tanh", "sign_bit"),
    "padding": ("same", "valid"),
    "mode": ("reflect", "symmetric"),
    "kernel_type": ("full", "basic"),
    "weights_format": ("default", "shuffled"),
    "type": TENSOR_TYPES,
}

# The options tables outgrew one union. Those of the second have their numbers raised by this.
SECOND_UNION = 256

# Operators, the number of their options table, and its fields in slot order as "name[:kind[=default]]".
# A field without a kind is the enum of that name, or else an int32. "-" is a slot that is not read.
_OPTION_TABLES = (
    ("CONV_2D", 1, "padding stride_w stride_h activation dilation_w:int=1 dilation_h:int=1"),
    (
        "DEPTHWISE_CONV_2D",
        2,
        "padding stride_w stride_h depth_multiplier activation dilation_w:int=1 dilation_h:int=1",
    ),
    ("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", 5, "padding stride_w stride_h filter_width filter_height activation"),
    ("SVDF", 6, "rank activation"),
    ("RNN", 7, "activation"),
    (
        "FULLY_CONNECTED",
        8,
        "activation weights_format keep_num_dims:bool asymmetric_quantize_inputs:bool - quant_spec:text",
    ),
    ("SOFTMAX", 9, "beta:float"),
    ("CONCATENATION", 10, "axis activation"),
    ("ADD", 11, "activation pot_scale_int16:bool=1"),
    ("L2_NORMALIZATION", 12, "activation"),
    ("LOCAL_RESPONSE_NORMALIZATION", 13, "radius bias:float alpha:float beta:float"),
    ("LSTM", 14, "activation cell_clip:float proj_clip:float kernel_type asymmetric_quantize_inputs:bool"),
    ("RESIZE_BILINEAR", 15, "- - align_corners:bool half_pixel_centers:bool"),
    ("RESHAPE", 17, "new_shape:ints"),
    ("SPACE_TO_DEPTH", 19, "block_size"),
    ("MUL", 21, "activation"),
    ("GATHER", 23, "axis batch_dims"),
    ("MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL", 27, "keep_dims:bool"),
    ("SUB", 28, "activation pot_scale_int16:bool=1"),
    ("DIV", 29, "activation"),
    ("SQUEEZE", 30, "squeeze_dims:ints"),
    ("UNIDIRECTIONAL_SEQUENCE_RNN", 31, "time_major:bool activation"),
    ("STRIDED_SLICE", 32, "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset:bool"),
    ("SPLIT", 35, "num_splits"),
    ("ARG_MAX", 40, "output_type:type"),
    ("TRANSPOSE_CONV", 49, "padding stride_w stride_h activation"),
    ("SHAPE", 55, "out_type:type"),
    ("ARG_MIN", 57, "output_type:type"),
    ("FAKE_QUANT", 58, "min:float max:float num_bits narrow_range:bool"),
    ("PACK", 59, "values_count axis"),
    ("ONE_HOT", 61, "axis"),
    ("UNPACK", 64, "num axis"),
    (
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        69,
        "activation cell_clip:float proj_clip:float merge_outputs:bool time_major:bool=1"
        " asymmetric_quantize_inputs:bool",
    ),
    (
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        71,
        "activation cell_clip:float proj_clip:float time_major:bool asymmetric_quantize_inputs:bool"
        " diagonal_recurrent_tensors:bool",
    ),
    ("RESIZE_NEAREST_NEIGHBOR", 74, "align_corners:bool half_pixel_centers:bool"),
    ("LEAKY_RELU", 75, "alpha:float"),
    ("MIRROR_PAD", 77, "mode"),
    ("SPLIT_V", 79, "num_splits"),
    ("REVERSE_SEQUENCE", 87, "seq_dim batch_dim"),
    ("IF", 92, "then_subgraph_index else_subgraph_index"),
    ("WHILE", 93, "cond_subgraph_index body_subgraph_index"),
    ("DEPTH_TO_SPACE", 94, "block_size"),
    ("BATCH_MATMUL", 101, "adj_x:bool adj_y:bool asymmetric_quantize_inputs:bool"),
    ("CUMSUM", 102, "exclusive:bool reverse:bool"),
    ("CALL_ONCE", 103, "init_subgraph_index"),
    (
        "CONV_3D CONV_3D_TRANSPOSE",
        106,
        "padding stride_d stride_w stride_h activation dilation_d:int=1 dilation_w:int=1 dilation_h:int=1",
    ),
    ("VAR_HANDLE", 111, "container:text shared_name:text"),
    ("BUCKETIZE", 115, "boundaries:floats"),
    ("GELU", 116, "approximate:bool"),
    (
        "STABLEHLO_REDUCE_WINDOW",
        SECOND_UNION + 13,
        "window_dimensions:longs window_strides:longs base_dilations:longs window_dilations:longs padding:longs"
        " body_subgraph_index",
    ),
    ("STABLEHLO_COMPOSITE", SECOND_UNION + 21, "- decomposition_subgraph_index"),
)


# The kinds of field that are vectors, other than "ints", and the types of their items.
VECTOR_KINDS = {"longs": "<i8", "floats": "<f4"}


def options_slot(number: int) -> int:
    """The slot of an operator that says which table its options are. The table is in the next one."""
    return 3 if number < SECOND_UNION else 11


_TABLE_OF = {name: (number, layout) for names, number, layout in _OPTION_TABLES for name in names.split()}


@functools.lru_cache(maxsize=len(OPERATORS))
def options_of(operator: str) -> tuple[int, list[tuple[int, str, str, int]]]:
    """The number of its options table, and (slot, name, kind, default) for each field. 0 and none if it has none."""
    number, layout = _TABLE_OF.get(operator, (0, ""))
    fields = []
    for slot, field in enumerate(layout.split()):
        name, _, rest = field.partition(":")
        kind, _, default = rest.partition("=")
        if name != "-":
            fields.append((slot, name, kind or (name if name in ENUMS else "int"), int(default or 0)))
    return number, fields
