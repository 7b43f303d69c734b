//===- PublishedTimings.cpp - Other people's timings, as kernels ----------===//

#include "PublishedTimings.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

#include <fstream>

using namespace gpufuse;

namespace {
/// It reads tensors of 16 bits, and writes one.
struct RowOp {
  std::string_view name;
  int inputs;
  ElementType result;
  ScalarCost cost;
};
} // namespace

static constexpr RowOp kRowOps[] = {
    {"add", 2, ElementType::F16, {3.5, 0}},
    {"gelu", 1, ElementType::F16, {24, 1}},
    {"scale_cast_fp8", 1, ElementType::F8E4M3, {4.5, 0}}};

static KernelSummary summarize(const RowOp &op, int64_t count) {
  AccessSummary access = {.type = ElementType::F16,
                          .variesByRow = true,
                          .variesByColumn = true,
                          .vectorAlongColumns = 8};
  SectionSummary section = {.columns = count,
                            .cost = op.cost,
                            .accesses = std::vector(op.inputs, access)};
  access.type = op.result;
  access.isStore = true;
  section.accesses.push_back(access);
  return {.sections = {section},
          .bytesRead = 2 * count * op.inputs,
          .bytesWritten = count * getByteWidth(op.result)};
}

std::vector<Shape> gpufuse::readShapes(const char *path, const Gpu &gpu) {
  std::ifstream file(path);
  std::vector<Shape> shapes;
  for (std::string line; std::getline(file, line);) {
    if (absl::AsciiStrToLower(line.substr(0, line.find(','))) != gpu.name)
      continue;
    long m = 0, n = 0, k = 0;
    double timeUs = 0;
    char name[32];
    if (std::sscanf(line.c_str(), "%*[^,],bf16,%ld,%ld,%ld,%lf", &m, &n, &k,
                    &timeUs) == 4)
      shapes.push_back({getPlainGemm(ElementType::BF16, m, n, k),
                        {timeUs},
                        absl::StrCat(n, "x", k)});
    else if (std::sscanf(line.c_str(), "%*[^,],%*[^,],%31[^,],%ld,%ld,%*d,%lf",
                         name, &m, &n, &timeUs) == 4)
      for (const RowOp &op : kRowOps)
        if (op.name == name)
          shapes.push_back(
              {summarize(op, m * n), {timeUs}, absl::StrCat(name, n)});
  }
  return shapes;
}

// Measured by QuACK's authors on an H100, with the table loaded by the
// epilogue: quack/epilogue/rotary.py in Dao-AILab/quack. They give M and K. N
// and the table's type are assumed.
std::vector<Timing> gpufuse::getRopeTimings(const Gpu &gpu) {
  constexpr std::pair<const char *, double> kRatios[] = {
      {"schedule=cooperative,tile_m=256,tile_n=128,cluster_n=2", 1.153},
      {"schedule=cooperative,tile_m=128,tile_n=256", 1.136},
      {"schedule=pingpong,tile_m=128,tile_n=128,cluster_n=2", 1.062},
      {"schedule=pingpong,tile_m=192,tile_n=128,cluster_n=2", 1.043}};
  if (gpu.arch != Arch::Sm90a)
    return {};
  KernelSummary plain = getPlainGemm(ElementType::BF16, 16384, 4096, 4096),
                rope = plain;
  rope.sections[0].cost.arithmetic += 3;
  rope.sections[0].accesses.push_back({.type = ElementType::F32,
                                       .variesByRow = true,
                                       .variesByColumn = true,
                                       .vectorAlongColumns = 4});
  rope.bytesRead += rope.rows * 128 * 4;
  std::vector<Timing> timings;
  for (auto [tile, ratio] : kRatios) {
    KernelConfig config = *parseConfig(
        absl::StrCat(tile, ",tile_k=64,stages=4,warps=8,raster=16,staged=1"));
    timings.push_back({ratio,
                       {getDemand(rope, config, gpu)},
                       getDemand(plain, config, gpu),
                       /*weight=*/0.1});
  }
  return timings;
}
