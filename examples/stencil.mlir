func.func @main(%x: tensor<4000x1000xf32>, %v: tensor<4000x1xf32>) -> tensor<3998xf32> {
  %scaled = chlo.broadcast_multiply %x, %v : (tensor<4000x1000xf32>, tensor<4000x1xf32>) -> tensor<4000x1000xf32>
  %e = stablehlo.exponential %scaled : tensor<4000x1000xf32>
  %above = stablehlo.slice %e [0:3998, 0:1000] : (tensor<4000x1000xf32>) -> tensor<3998x1000xf32>
  %below = stablehlo.slice %e [2:4000, 0:1000] : (tensor<4000x1000xf32>) -> tensor<3998x1000xf32>
  %change = stablehlo.subtract %below, %above : tensor<3998x1000xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%change init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<3998x1000xf32>, tensor<f32>) -> tensor<3998xf32>
  return %sum : tensor<3998xf32>
}
