"""The translations of .tflite operators. Importing a module registers its operators.

The table lists every operator under its module, so that a model imports only those that it uses.
"""

from __future__ import annotations

from armrt.core.lazy import lazy_import
from armrt.frontends.tflite.registry import ENTRIES, TfliteEntry

_OPERATORS_OF_MODULE = {
    "conversions": "QUANTIZE DEQUANTIZE CAST FAKE_QUANT",
    "elementwise": """
        ADD SUB MUL DIV POW MINIMUM MAXIMUM PRELU SQUARED_DIFFERENCE FLOOR_MOD FLOOR_DIV ADD_N SELECT SELECT_V2 ONE_HOT
        EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL LOGICAL_AND LOGICAL_OR LOGICAL_NOT
        ABS NEG SIGN SQUARE FLOOR CEIL ROUND EXP LOG SQRT RSQRT SIN COS
        RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 LEAKY_RELU HARD_SWISH ELU GELU LOGISTIC TANH
    """,
    "joining": "CONCATENATION PACK",
    "layers": "FULLY_CONNECTED DENSIFY CONV_2D DEPTHWISE_CONV_2D",
    "layout": """
        TRANSPOSE PAD PADV2 MIRROR_PAD SPACE_TO_DEPTH DEPTH_TO_SPACE
        SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND FlexSpaceToBatchND FlexBatchToSpaceND
    """,
    "lookup": "GATHER EMBEDDING_LOOKUP",
    "matmul": "BATCH_MATMUL",
    "pooling": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D FlexAvgPool3D FlexMaxPool3D LOCAL_RESPONSE_NORMALIZATION",
    "reductions": "SUM MEAN REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL ARG_MAX ARG_MIN",
    "normalization": "SOFTMAX LOG_SOFTMAX L2_NORMALIZATION",
    "resize": "RESIZE_NEAREST_NEIGHBOR RESIZE_BILINEAR",
    "shapes": "RESHAPE SQUEEZE EXPAND_DIMS SHAPE RANK BROADCAST_ARGS BROADCAST_TO FILL ZEROS_LIKE TILE RANGE",
    "slicing": "SLICE STRIDED_SLICE FlexStridedSlice SPLIT SPLIT_V UNPACK REVERSE_V2 DYNAMIC_UPDATE_SLICE",
    "sequences.control_flow": "WHILE IF",
    "sequences.recurrent": "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM",
    "sequences.tensor_lists": """
        FlexEmptyTensorList FlexTensorListReserve FlexTensorListFromTensor FlexTensorListLength FlexTensorListGetItem
        FlexTensorListGather FlexTensorListSetItem FlexTensorListPushBack FlexTensorListStack
    """,
    "sequences.variables": "VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE CALL_ONCE",
    "sound": "RFFT2D FlexIRFFT COMPLEX_ABS REAL IMAG AudioSpectrogram Mfcc",
    "transposed_and_3d": "TRANSPOSE_CONV CONV_3D CONV_3D_TRANSPOSE Convolution2DTransposeBias",
    "detection": "TFLite_Detection_PostProcess NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5",
    "indexing": """
        GATHER_ND SCATTER_ND SPARSE_TO_DENSE TOPK_V2 REVERSE_SEQUENCE CUMSUM MATRIX_DIAG MATRIX_SET_DIAG BUCKETIZE WHERE
        SEGMENT_SUM UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN
    """,
    "sequences.simple_cells": "RNN UNIDIRECTIONAL_SEQUENCE_RNN SVDF",
    "stablehlo": """
        STABLEHLO_COMPOSITE STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_REDUCE_WINDOW
    """,
}
MODULE_OF = {name: f"{__name__}.{module}" for module, names in _OPERATORS_OF_MODULE.items() for name in names.split()}


def entries() -> dict[str, TfliteEntry]:
    """Every operator, by name."""
    for name in MODULE_OF:
        entry_of(name)
    return ENTRIES


def entry_of(name: str) -> TfliteEntry | None:
    if name not in ENTRIES and name in MODULE_OF:
        lazy_import(MODULE_OF[name])
    return ENTRIES.get(name)
