//===- GraphPlan.cpp - Kernels, and what each one computes ----------------===//

#include "Planning/GraphPlan.h"

#include <numeric>

using namespace gpufuse;
using namespace gpufuse::fusion;

void TileDemand::merge(const TileDemand &other) {
  accumulators += other.accumulators;
  group = std::lcm(group, other.group);
  reducesRow |= other.reducesRow;
}

KernelId GraphPlan::addKernel(Kernel kernel) {
  kernels.push_back(std::move(kernel));
  return kernels.size() - 1;
}

SectionId GraphPlan::addSection(KernelId kernel, const Domain &domain) {
  sections.push_back({kernel, domain});
  kernels[kernel].sections.push_back(sections.size() - 1);
  return sections.size() - 1;
}

void GraphPlan::setHome(NodeId id, Home home) {
  Section &section = sections[resolve(home.section)];
  const Scalar *read = graph.pool.getRead(id, home.placement, home.value->type);
  section.values[read] = home.value;
  nodes[id].after = section.kernel;
  nodes[id].home = std::move(home);
}
