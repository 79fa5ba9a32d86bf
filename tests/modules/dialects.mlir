func @old(%a: tensor<*xf32>, %b: tensor<?xf32>) -> tensor<*xf32> {
  %sa = shape.shape_of %a : tensor<*xf32> -> tensor<?xindex>
  %sb = shape.shape_of %b : tensor<?xf32> -> tensor<1xindex>
  %ok = shape.is_broadcastable %sa, %sb : tensor<?xindex>, tensor<1xindex>
  %0 = scf.if %ok -> tensor<*xf32> {
    %1 = "chlo.broadcast_maximum"(%a, %b) : (tensor<*xf32>, tensor<?xf32>) -> tensor<*xf32>
    scf.yield %1 : tensor<*xf32>
  } else {
    scf.yield %a : tensor<*xf32>
  }
  return %0 : tensor<*xf32>
}

// -----

func.func @structured(%x: tensor<4xf32>, %init: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %0 = linalg.broadcast ins(%x : tensor<4xf32>) outs(%init : tensor<?x4xf32>) dimensions = [0]
  %1 = linalg.map { arith.subf } ins(%0, %init : tensor<?x4xf32>, tensor<?x4xf32>) outs(%init : tensor<?x4xf32>)
  return %1 : tensor<?x4xf32>
}

// -----

func.func @gathered(%x: tensor<3x10xi32>) -> tensor<3x5x4xi8> {
  %i = stablehlo.iota dim = 0 : tensor<5x1xi32>
  %at = mhlo.add %i, %i : tensor<5x1xi32>
  %0 = "stablehlo.gather"(%x, %at) <{dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [1], start_index_map = [1], index_vector_dim = 1>, slice_sizes = array<i64: 3, 1>}> : (tensor<3x10xi32>, tensor<5x1xi32>) -> tensor<3x5xi32>
  %1 = stablehlo.bitcast_convert %0 : (tensor<3x5xi32>) -> tensor<3x5x4xi8>
  return %1 : tensor<3x5x4xi8>
}
