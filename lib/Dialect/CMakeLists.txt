gpufuse_add_layer(Dialect
  SOURCES IndexExpr.cpp Indexing.cpp Ops.cpp Shapes.cpp Variance.cpp
          MatrixAccess.cpp RowDomain.cpp Summary.cpp Verifiers.cpp
  LAYERS Support Target
  LINK gpufuse::MLIR)

function(generate stem generator)
  gpufuse_tablegen(GpufuseDialect Dialect/GpufuseOps.td Dialect/${stem}.h.inc
    -gen-${generator}-decls ${ARGN})
  gpufuse_tablegen(GpufuseDialect Dialect/GpufuseOps.td Dialect/${stem}.cpp.inc
    -gen-${generator}-defs ${ARGN})
endfunction()
generate(Dialect dialect -dialect=gpufuse)
generate(Enums enum)
generate(Attrs attrdef -attrdefs-dialect=gpufuse)
generate(Types typedef -typedefs-dialect=gpufuse)
generate(Ops op)
