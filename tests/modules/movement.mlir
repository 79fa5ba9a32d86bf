func.func @main(%x: tensor<?x6xf32>, %n: tensor<i32>) -> (tensor<?x?xf32>, tensor<?xi1>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %table = stablehlo.constant dense<"0x0000803F00000040"> : tensor<2xf32>
  %0 = stablehlo.pad %x, %zero, low = [1, -1], high = [0, 2], interior = [0, 1] : (tensor<?x6xf32>, tensor<f32>) -> tensor<?x12xf32>
  %1 = stablehlo.slice %0 [0:1, 1:12:2] : (tensor<?x12xf32>) -> tensor<1x6xf32>
  %2 = stablehlo.reverse %1, dims = [1] : tensor<1x6xf32>
  %3 = stablehlo.concatenate %2, %x, dim = 0 : (tensor<1x6xf32>, tensor<?x6xf32>) -> tensor<?x6xf32>
  %4 = stablehlo.transpose %3, dims = [1, 0] : (tensor<?x6xf32>) -> tensor<?x?xf32>
  %5 = stablehlo.reduce_precision %4, format = e5m10 : tensor<?x?xf32>
  %shape = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
  %6 = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>
  %one = stablehlo.dynamic_slice %table, %n, sizes = [1] : (tensor<2xf32>, tensor<i32>) -> tensor<1xf32>
  %7 = stablehlo.dynamic_broadcast_in_dim %one, %shape, dims = [0] : (tensor<1xf32>, tensor<1xi32>) -> tensor<?xf32>
  %8 = stablehlo.compare GT, %6, %7, FLOAT : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xi1>
  %9:2 = stablehlo.optimization_barrier %5, %8 : tensor<?x?xf32>, tensor<?xi1>
  %10 = sdy.sharding_constraint %9#0 <@mesh, [{"data"}, {?}]> : tensor<?x?xf32>
  return %10, %9#1 : tensor<?x?xf32>, tensor<?xi1>
}
