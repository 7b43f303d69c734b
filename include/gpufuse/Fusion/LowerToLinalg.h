//===- LowerToLinalg.h - Another name for Dialect/Passes.h ------*- C++ -*-===//

#ifndef GPUFUSE_FUSION_LOWERTOLINALG_H
#define GPUFUSE_FUSION_LOWERTOLINALG_H

#include "gpufuse/Dialect/Passes.h"

#endif // GPUFUSE_FUSION_LOWERTOLINALG_H
