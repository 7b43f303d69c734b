//===- ElementType.cpp - Types that tensors hold in memory ----------------===//

#include "gpufuse/Support/ElementType.h"

#include <iterator>

using namespace gpufuse;

namespace {
struct TypeFacts {
  std::string_view name;
  int bytes;
};
} // namespace

/// Indexed by ElementType.
static constexpr TypeFacts kFacts[] = {
    {"f16", 2},      {"bf16", 2},   {"f32", 4}, {"f64", 8},
    {"f8E4M3FN", 1}, {"f8E5M2", 1}, {"i1", 1},  {"i8", 1},
    {"i16", 2},      {"i32", 4},    {"i64", 8}};

int gpufuse::getByteWidth(ElementType type) {
  return kFacts[static_cast<int>(type)].bytes;
}

bool gpufuse::isFloat(ElementType type) { return type < ElementType::I1; }

std::string_view gpufuse::getName(ElementType type) {
  return kFacts[static_cast<int>(type)].name;
}

std::optional<ElementType> gpufuse::parseElementType(std::string_view name) {
  for (size_t i = 0; i < std::size(kFacts); ++i)
    if (kFacts[i].name == name)
      return static_cast<ElementType>(i);
  return std::nullopt;
}
