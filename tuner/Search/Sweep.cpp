//===- Sweep.cpp - Reading and writing recorded timings -------------------===//

#include "gpufuse/Tuner/Sweep.h"

#include "gpufuse/Support/Status.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace gpufuse {
namespace {

using Cells = std::vector<std::string>;

constexpr const char *kRequiredColumns[] = {"gpu", "dtype", "m",
                                            "n",   "k",     "time_us"};
constexpr const char *kSimulatedPrefix = "simulated-";
/// Bounds that keep every product of the model within range.
constexpr int64_t kMaxExtent = int64_t{1} << 31;
constexpr double kMaxProduct = 0x1p56;
constexpr int64_t kMaxKnob = 4096;

/// The one of a comma, a semicolon and a tab that the header has most of.
char findSeparator(absl::string_view header) {
  return std::ranges::max({',', ';', '\t'}, {}, [&](char separator) {
    return std::ranges::count(header, separator);
  });
}

Cells splitCells(absl::string_view line, char separator) {
  Cells cells(1);
  bool isQuoted = false;
  for (char character : line) {
    if (character == '"')
      isQuoted = !isQuoted;
    else if (character == separator && !isQuoted)
      cells.emplace_back();
    else
      cells.back() += character;
  }
  for (std::string &cell : cells)
    absl::StripAsciiWhitespace(&cell);
  return cells;
}

/// One line of a sweep, read by the names of its columns.
class Line {
public:
  Line(const Cells &header, absl::string_view text, char separator)
      : header(header), cells(splitCells(text, separator)),
        separator(separator) {}

  absl::StatusOr<SweepProblem> readProblem() const;
  absl::StatusOr<SweepRow> readRow() const;

private:
  /// Empty if there is no such column.
  std::string get(std::string_view column) const {
    auto found = std::ranges::find(header, column);
    return found == header.end() ? "" : cells[found - header.begin()];
  }
  absl::StatusOr<int64_t> getInteger(std::string_view column, int64_t least,
                                     int64_t most) const;
  /// NaN if the cell is empty.
  absl::StatusOr<double> getReal(const char *column) const;

  const Cells &header;
  Cells cells;
  char separator;
};

absl::StatusOr<int64_t> Line::getInteger(std::string_view column, int64_t least,
                                         int64_t most) const {
  int64_t value = 0;
  if (absl::SimpleAtoi(get(column), &value) && value >= least && value <= most)
    return value;
  return absl::InvalidArgumentError(
      absl::StrFormat("%s is '%s'; expected an integer from %d to %d",
                      std::string(column), get(column), least, most));
}

absl::StatusOr<double> Line::getReal(const char *column) const {
  double value = Counters::kUnknown;
  std::string text = get(column);
  // Where cells end with semicolons, fractions often begin with commas.
  if (separator == ';')
    std::ranges::replace(text, ',', '.');
  if (text.empty() || (absl::SimpleAtod(text, &value) && !(value < 0)))
    return value;
  return absl::InvalidArgumentError(absl::StrFormat(
      "%s is '%s'; expected a number that is not negative", column, text));
}

absl::StatusOr<SweepProblem> Line::readProblem() const {
  if (cells.size() != header.size())
    return absl::InvalidArgumentError(absl::StrFormat(
        "the row has %d cells and the header %d", cells.size(), header.size()));
  SweepProblem problem{
      .gpu = get("gpu"), .dtype = get("dtype"), .kernel = get("kernel")};
  GPUFUSE_ASSIGN_OR_RETURN(problem.m, getInteger("m", 1, kMaxExtent));
  GPUFUSE_ASSIGN_OR_RETURN(problem.n, getInteger("n", 1, kMaxExtent));
  GPUFUSE_ASSIGN_OR_RETURN(problem.k, getInteger("k", 1, kMaxExtent));
  if (1.0 * problem.m * problem.n * problem.k > kMaxProduct)
    return absl::InvalidArgumentError("m * n * k is too large");
  GPUFUSE_RETURN_IF_ERROR(summarize(problem).status());
  return problem;
}

absl::StatusOr<SweepRow> Line::readRow() const {
  SweepRow row;
  if (std::string schedule = get("schedule"); !schedule.empty()) {
    GPUFUSE_ASSIGN_OR_RETURN(PartialConfig named,
                             parsePartialConfig("schedule=" + schedule));
    row.config = named.applyTo(row.config);
  }
  for (const Knob &knob : getKnobs()) {
    if (get(knob.name).empty())
      continue;
    GPUFUSE_ASSIGN_OR_RETURN(
        row.config.*knob.member,
        getInteger(knob.name, KernelConfig().*knob.member, kMaxKnob));
  }

  Measurement measurement;
  GPUFUSE_ASSIGN_OR_RETURN(measurement.timeUs, getReal("time_us"));
  for (const CounterField &field : getCounterFields()) {
    GPUFUSE_ASSIGN_OR_RETURN(measurement.counters.*field.member,
                             getReal(field.name));
  }
  // No kernel takes no time: that too is a failure.
  if (std::isfinite(measurement.timeUs) && measurement.timeUs > 0)
    row.measurement = measurement;
  return row;
}

} // namespace

std::string SweepRow::getKnobs() const {
  std::string text = config.str();
  return config.schedule == Schedule::Rows ? text.substr(text.find(',') + 1)
                                           : text;
}

absl::StatusOr<std::vector<SweepProblem>> parseSweep(std::string_view text,
                                                     const std::string &path) {
  if (std::string_view mark = "\xEF\xBB\xBF"; text.starts_with(mark))
    text.remove_prefix(mark.size());
  std::vector<absl::string_view> lines =
      absl::StrSplit(absl::string_view(text.data(), text.size()), '\n');
  auto locate = [&](size_t line, absl::string_view message) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, ":", line + 1, ": ", message));
  };
  std::string names = absl::AsciiStrToLower(lines.empty() ? "" : lines[0]);
  char separator = findSeparator(names);
  Cells header = splitCells(names, separator);
  for (const char *column : kRequiredColumns)
    if (std::ranges::find(header, column) == header.end())
      return locate(0, absl::StrCat("the header has no column '", column, "'"));

  std::vector<SweepProblem> problems;
  std::map<std::string, size_t> positions;
  for (size_t i = 1; i < lines.size(); ++i) {
    if (absl::StripAsciiWhitespace(lines[i]).empty())
      continue;
    Line line(header, lines[i], separator);
    absl::StatusOr<SweepProblem> problem = line.readProblem();
    absl::StatusOr<SweepRow> row =
        problem.ok() ? line.readRow() : problem.status();
    if (!row.ok())
      return locate(i, row.status().message());
    std::string identity =
        absl::StrFormat("%s,%s,%d,%d,%d,%s", problem->gpu, problem->dtype,
                        problem->m, problem->n, problem->k, problem->kernel);
    auto [position, isNew] = positions.emplace(identity, problems.size());
    if (isNew)
      problems.push_back(*std::move(problem));
    problems[position->second].rows.push_back(*row);
  }
  return problems;
}

std::string writeSweep(std::span<const SweepProblem> problems) {
  std::string text = "gpu,dtype,m,n,k";
  for (const Knob &knob : getKnobs())
    text.append(",").append(knob.name);
  text += ",schedule,time_us";
  for (const CounterField &field : getCounterFields())
    absl::StrAppend(&text, ",", field.name);
  text += ",kernel\n";

  auto append = [&](double value) {
    text += std::isnan(value) ? "," : absl::StrFormat(",%.7g", value);
  };
  for (const SweepProblem &problem : problems) {
    for (const SweepRow &row : problem.rows) {
      absl::StrAppendFormat(&text, "%s,%s,%d,%d,%d", problem.gpu, problem.dtype,
                            problem.m, problem.n, problem.k);
      for (const Knob &knob : getKnobs())
        append(row.config.*knob.member);
      text.append(",").append(getName(row.config.schedule));
      Measurement measurement =
          row.measurement.value_or(Measurement{.timeUs = INFINITY});
      append(measurement.timeUs);
      for (const CounterField &field : getCounterFields())
        append(measurement.counters.*field.member);
      absl::StrAppend(&text, ",", problem.kernel, "\n");
    }
  }
  return text;
}

absl::StatusOr<const Gpu *> findSweepGpu(const std::string &name) {
  if (absl::StatusOr<const Gpu *> exact = findGpu(name); exact.ok())
    return exact;
  // The card with the longest name whose parts all occur, so that "H100 PCIe"
  // is not taken for "h100".
  std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(name), absl::ByAnyChar(" -_"));
  for (size_t i = 0, count = words.size(); i + 1 < count; ++i)
    words.push_back(words[i] + words[i + 1]);
  const Gpu *found = nullptr;
  for (const Gpu &gpu : getGpus()) {
    std::vector<std::string> parts = absl::StrSplit(std::string(gpu.name), '-');
    bool matches = std::ranges::all_of(parts, [&](const std::string &part) {
      return std::ranges::find(words, part) != words.end();
    });
    if (matches && (!found || gpu.name.size() > found->name.size()))
      found = &gpu;
  }
  if (found)
    return found;
  return findGpu(name);
}

std::string getSweepGpuName(const Gpu &gpu, Provenance source) {
  return (source == Provenance::Simulated ? kSimulatedPrefix : "") +
         std::string(gpu.name);
}

Provenance getProvenance(const SweepProblem &problem) {
  return problem.gpu.starts_with(kSimulatedPrefix) ? Provenance::Simulated
                                                   : Provenance::Measured;
}

absl::StatusOr<KernelSummary> summarize(const SweepProblem &problem) {
  const std::map<std::string, ElementType> aliases = {
      {"fp16", ElementType::F16},      {"float16", ElementType::F16},
      {"bfloat16", ElementType::BF16}, {"fp32", ElementType::F32},
      {"float32", ElementType::F32},   {"tf32", ElementType::F32},
      {"fp8", ElementType::F8E4M3}};
  auto alias = aliases.find(problem.dtype);
  std::optional<ElementType> type =
      alias != aliases.end() ? alias->second : parseElementType(problem.dtype);
  if (!type || !isFloat(*type) || type == ElementType::F64)
    return absl::InvalidArgumentError(
        absl::StrCat("dtype is '", problem.dtype,
                     "'; expected f16, bf16, f32, tf32 or fp8"));
  KernelSummary kernel = getPlainGemm(*type, problem.m, problem.n, problem.k);
  kernel.tf32 = problem.dtype == "tf32";
  return kernel;
}

} // namespace gpufuse
