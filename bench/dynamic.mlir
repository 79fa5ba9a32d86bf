// One dynamic_broadcast_in_dim with and without annotations, and one add with and without static shapes.

func.func @unannotated(%rows: tensor<i32>, %x: tensor<?x1024xi32>) -> tensor<?x1024xi32> {
  %first = mhlo.reshape %rows : (tensor<i32>) -> tensor<1xi32>
  %second = mhlo.constant dense<1024> : tensor<1xi32>
  %shape = mhlo.concatenate %first, %second, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %y = mhlo.dynamic_broadcast_in_dim %x, %shape, dims = [0, 1] : (tensor<?x1024xi32>, tensor<2xi32>) -> tensor<?x1024xi32>
  return %y : tensor<?x1024xi32>
}

func.func @annotated(%rows: tensor<i32>, %x: tensor<?x1024xi32>) -> tensor<?x1024xi32> {
  %first = mhlo.reshape %rows : (tensor<i32>) -> tensor<1xi32>
  %second = mhlo.constant dense<1024> : tensor<1xi32>
  %shape = mhlo.concatenate %first, %second, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %y = mhlo.dynamic_broadcast_in_dim %x, %shape, dims = [0, 1] {known_expanding_dimensions = array<i64: 0>, known_nonexpanding_dimensions = array<i64: 1>} : (tensor<?x1024xi32>, tensor<2xi32>) -> tensor<?x1024xi32>
  return %y : tensor<?x1024xi32>
}

func.func @add(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %sum = chlo.broadcast_add %a, %b : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  return %sum : tensor<?x?xf32>
}

func.func @add_row(%a: tensor<?x?xf32>, %b: tensor<?xf32>) -> tensor<?x?xf32> {
  %sum = chlo.broadcast_add %a, %b : (tensor<?x?xf32>, tensor<?xf32>) -> tensor<?x?xf32>
  return %sum : tensor<?x?xf32>
}

func.func @row_cache(%a: tensor<64x768xf32>, %b: tensor<1x768xf32>) -> tensor<64x768xf32> {
  %sum = chlo.broadcast_add %a, %b : (tensor<64x768xf32>, tensor<1x768xf32>) -> tensor<64x768xf32>
  return %sum : tensor<64x768xf32>
}

func.func @column_cache(%a: tensor<64x768xf32>, %b: tensor<64x1xf32>) -> tensor<64x768xf32> {
  %sum = chlo.broadcast_add %a, %b : (tensor<64x768xf32>, tensor<64x1xf32>) -> tensor<64x768xf32>
  return %sum : tensor<64x768xf32>
}

func.func @outer_cache(%a: tensor<64x1xf32>, %b: tensor<1x768xf32>) -> tensor<64x768xf32> {
  %sum = chlo.broadcast_add %a, %b : (tensor<64x1xf32>, tensor<1x768xf32>) -> tensor<64x768xf32>
  return %sum : tensor<64x768xf32>
}

func.func @scalar_cache(%a: tensor<64x768xf32>, %b: tensor<1x1xf32>) -> tensor<64x768xf32> {
  %sum = chlo.broadcast_add %a, %b : (tensor<64x768xf32>, tensor<1x1xf32>) -> tensor<64x768xf32>
  return %sum : tensor<64x768xf32>
}

func.func @equal_cache(%a: tensor<64x768xf32>, %b: tensor<64x768xf32>) -> tensor<64x768xf32> {
  %sum = chlo.broadcast_add %a, %b : (tensor<64x768xf32>, tensor<64x768xf32>) -> tensor<64x768xf32>
  return %sum : tensor<64x768xf32>
}

func.func @row_memory(%a: tensor<16384x2048xf32>, %b: tensor<1x2048xf32>) -> tensor<16384x2048xf32> {
  %sum = chlo.broadcast_add %a, %b : (tensor<16384x2048xf32>, tensor<1x2048xf32>) -> tensor<16384x2048xf32>
  return %sum : tensor<16384x2048xf32>
}

func.func @column_memory(%a: tensor<16384x2048xf32>, %b: tensor<16384x1xf32>) -> tensor<16384x2048xf32> {
  %sum = chlo.broadcast_add %a, %b : (tensor<16384x2048xf32>, tensor<16384x1xf32>) -> tensor<16384x2048xf32>
  return %sum : tensor<16384x2048xf32>
}

func.func @outer_memory(%a: tensor<16384x1xf32>, %b: tensor<1x2048xf32>) -> tensor<16384x2048xf32> {
  %sum = chlo.broadcast_add %a, %b : (tensor<16384x1xf32>, tensor<1x2048xf32>) -> tensor<16384x2048xf32>
  return %sum : tensor<16384x2048xf32>
}

func.func @scalar_memory(%a: tensor<16384x2048xf32>, %b: tensor<1x1xf32>) -> tensor<16384x2048xf32> {
  %sum = chlo.broadcast_add %a, %b : (tensor<16384x2048xf32>, tensor<1x1xf32>) -> tensor<16384x2048xf32>
  return %sum : tensor<16384x2048xf32>
}

func.func @equal_memory(%a: tensor<16384x2048xf32>, %b: tensor<16384x2048xf32>) -> tensor<16384x2048xf32> {
  %sum = chlo.broadcast_add %a, %b : (tensor<16384x2048xf32>, tensor<16384x2048xf32>) -> tensor<16384x2048xf32>
  return %sum : tensor<16384x2048xf32>
}
