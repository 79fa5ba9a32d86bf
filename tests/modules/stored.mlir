// One use of each kind of attribute and property that bytecode has an encoding of its own for.
// stored.mlirbc is this module as jaxlib 0.10.2 writes it, with `operation.write_bytecode`.
!m = tensor<2x3xf32>
!s = tensor<f32>
!mask = tensor<2x3xi1>
sdy.mesh @mesh = <["a"=1]>
func.func private @negate(%x: !m) -> !m {
  %r = stablehlo.negate %x : !m
  return %r : !m
}
func.func @main(%x: !m) -> (!m, tensor<2x2xf32>, tensor<2x3xf32>, tensor<3x2xf32>) {
  %zero = stablehlo.constant dense<0.0> : !s
  %mask = stablehlo.constant dense<[[true, false, true], [false, true, true]]> : !mask
  %count = stablehlo.iota dim = 1 : !m
  %less = stablehlo.compare LT, %x, %count, TOTALORDER : (!m, !m) -> !mask
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
      : (!m, !s) -> tensor<2xf32>
  %above = chlo.broadcast_compare %x, %sum {broadcast_dimensions = array<i64: 0>,
      comparison_direction = #chlo<comparison_direction GE>} : (!m, tensor<2xf32>) -> !mask
  %either = stablehlo.xor %less, %above : !mask
  %chosen = stablehlo.xor %either, %mask : !mask
  %negated = stablehlo.composite "my.negate" %x {decomposition = @negate} : (!m) -> !m
  %pair = mhlo.tuple %x, %negated : tuple<!m, !m>
  %second = mhlo.get_tuple_element %pair[1] : (tuple<!m, !m>) -> !m
  %more = mhlo.compare GT, %x, %count : (!m, !m) -> !mask
  %larger = stablehlo.select %more, %x, %count : !mask, !m
  %selected = stablehlo.select %chosen, %larger, %second : !mask, !m
  %placed = sdy.sharding_constraint %selected <@mesh, [{"a"}, {}]> : !m
  %a = stablehlo.custom_call @Sharding(%placed) : (!m) -> !m

  %b = stablehlo.dot_general %x, %a, contracting_dims = [1] x [1], precision = [DEFAULT, DEFAULT],
      algorithm = <lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32,
                   lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1,
                   allow_imprecise_accumulation = false> : (!m, !m) -> tensor<2x2xf32>

  %rows = stablehlo.constant dense<[[1], [0]]> : tensor<2x1xi32>
  %gathered = "stablehlo.gather"(%x, %rows) <{dimension_numbers = #stablehlo.gather<
      offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1,>,
      slice_sizes = array<i64: 1, 3>}> : (!m, tensor<2x1xi32>) -> !m
  %c = "stablehlo.reduce_window"(%gathered, %zero) <{window_dimensions = array<i64: 1, 2>,
      padding = dense<[[0, 0], [1, 0]]> : tensor<2x2xi64>}> ({
  ^bb0(%p: !s, %q: !s):
    %r = stablehlo.add %p, %q : !s
    stablehlo.return %r : !s
  }) : (!m, !s) -> !m

  %padded = stablehlo.pad %x, %zero, low = [0, 2], high = [0, 1], interior = [0, 1]
      : (!m, !s) -> tensor<2x8xf32>
  %sliced = stablehlo.slice %padded [0:2, 1:8:3] : (tensor<2x8xf32>) -> !m
  %rounded = stablehlo.reduce_precision %sliced, format = e5m2 : !m
  %d = stablehlo.transpose %rounded, dims = [1, 0] : (!m) -> tensor<3x2xf32>
  return %a, %b, %c, %d : !m, tensor<2x2xf32>, !m, tensor<3x2xf32>
}
func.func @spectrum(%z: tensor<4xcomplex<f32>>, %token: !stablehlo.token) -> tensor<4xcomplex<f32>> {
  %r = stablehlo.fft %z, type = FFT, length = [4]
      : (tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> loc("model.py":12:8)
  return %r : tensor<4xcomplex<f32>>
}
