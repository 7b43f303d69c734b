//===- Printer.h - Graphs and plans as text ---------------------*- C++ -*-===//
//
// `%3` is a node, and `%3[m mod 64]` one of its elements. A part of an
// expression that is long, or is used twice, gets a line of its own and a name
// such as `$0`.
//
//===----------------------------------------------------------------------===//

#ifndef GPUFUSE_LIB_FUSION_PRINTER_H
#define GPUFUSE_LIB_FUSION_PRINTER_H

#include "Planning/GraphPlan.h"

namespace gpufuse::fusion {

/// The live nodes, each after its inputs.
std::string print(const Graph &graph);
/// The kernels that are launched, and what each of their sections writes.
std::string print(const GraphPlan &plan);

} // namespace gpufuse::fusion

#endif // GPUFUSE_LIB_FUSION_PRINTER_H
