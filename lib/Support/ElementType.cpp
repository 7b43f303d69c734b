//===- ElementType.cpp - Types that tensors hold in memory ----------------===//

#include "gpufuse/Support/ElementType.h"

#include <iterator>

using namespace gpufuse;

namespace {
struct TypeFacts {
  std::string_view name;
  int bits;
  bool isFloat;
};
} // namespace

/// Indexed by ElementType.
static constexpr TypeFacts kFacts[] = {
    {"f16", 16, true},     {"bf16", 16, true},    {"f32", 32, true},
    {"f64", 64, true},     {"f8E4M3FN", 8, true}, {"f8E5M2", 8, true},
    {"i1", 8, false},      {"i8", 8, false},      {"i16", 16, false},
    {"i32", 32, false},    {"i64", 64, false},    {"f8E8M0FNU", 8, true},
    {"f4E2M1FN", 8, true}, {"i4", 8, false}};

bool gpufuse::isKnown(ElementType type) {
  return static_cast<size_t>(type) < std::size(kFacts);
}

int gpufuse::getBitWidth(ElementType type) {
  return kFacts[static_cast<int>(type)].bits;
}

bool gpufuse::isFloat(ElementType type) {
  return kFacts[static_cast<int>(type)].isFloat;
}

std::string_view gpufuse::getName(ElementType type) {
  return kFacts[static_cast<int>(type)].name;
}

std::optional<ElementType> gpufuse::parseElementType(std::string_view name) {
  for (size_t i = 0; i < std::size(kFacts); ++i)
    if (kFacts[i].name == name)
      return static_cast<ElementType>(i);
  return std::nullopt;
}
