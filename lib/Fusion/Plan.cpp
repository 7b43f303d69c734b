//===- Plan.cpp - Kernels, and what each one computes ---------------------===//

#include "Plan.h"

#include <numeric>

using namespace gpufuse;
using namespace gpufuse::fusion;

void TileDemand::merge(const TileDemand &other) {
  accumulators += other.accumulators;
  group = std::lcm(group, other.group);
  reducesRow |= other.reducesRow;
}

KernelId Plan::addKernel(Kernel kernel) {
  kernels.push_back(std::move(kernel));
  return kernels.size() - 1;
}

SectionId Plan::addSection(KernelId kernel, const Domain &domain) {
  sections.push_back({kernel, domain});
  kernels[kernel].sections.push_back(sections.size() - 1);
  return sections.size() - 1;
}

void Plan::setHome(NodeId id, Home home) {
  Section &section = sections[resolve(home.section)];
  const Scalar *read = graph.pool.get({.kind = Scalar::Kind::Read,
                                       .type = home.value->type,
                                       .offset = home.placement,
                                       .node = id});
  section.values[read] = home.value;
  nodes[id].after = section.kernel;
  nodes[id].home = std::move(home);
}
