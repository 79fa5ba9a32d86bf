func.func @main(%x: tensor<?x?xf32>, %v: tensor<?x1xf32>) -> tensor<?x?xf32> {
  %root = stablehlo.sqrt %v : tensor<?x1xf32>
  %y = chlo.broadcast_divide %x, %root : (tensor<?x?xf32>, tensor<?x1xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
