//===- KernelConfig.cpp - The text form of a configuration ----------------===//

#include "gpufuse/Target/KernelConfig.h"

#include "gpufuse/Support/Status.h"

#include <algorithm>
#include <charconv>

using namespace gpufuse;

static constexpr std::string_view kScheduleNames[] = {
    "rows",
#define GPUFUSE_MAIN_LOOP(Name, name, Folder) name,
#include "gpufuse/Target/MainLoops.def"
};

static constexpr Knob kKnobs[] = {
    {"tile_m", &KernelConfig::tileM},
    {"tile_n", &KernelConfig::tileN},
    {"tile_k", &KernelConfig::tileK},
    {"stages", &KernelConfig::stages},
    {"warps", &KernelConfig::warps},
    {"warps_n", &KernelConfig::warpsN},
    {"cluster_m", &KernelConfig::clusterM},
    {"cluster_n", &KernelConfig::clusterN},
    {"split_k", &KernelConfig::splitK},
    {"swap", &KernelConfig::swap},
    {"raster", &KernelConfig::raster},
    {"blocks_per_sm", &KernelConfig::blocksPerSm},
    {"staged", &KernelConfig::staged},
    {"prefetch", &KernelConfig::prefetch},
    {"pdl", &KernelConfig::pdl},
};

/// Far above any legal value, and low enough that no product of knobs
/// overflows.
static constexpr int kMaxKnobValue = 1 << 15;

std::string_view gpufuse::getName(Schedule schedule) {
  return kScheduleNames[static_cast<int>(schedule)];
}

std::span<const Knob> gpufuse::getKnobs() { return kKnobs; }

std::string KernelConfig::str() const {
  PartialConfig changed{schedule};
  for (const Knob &knob : kKnobs)
    if (this->*knob.member != KernelConfig().*knob.member)
      changed.settings.push_back({&knob, this->*knob.member});
  return changed.str();
}

std::optional<int> PartialConfig::lookup(int KernelConfig::*member) const {
  for (const Setting &setting : settings)
    if (setting.knob->member == member)
      return setting.value;
  return std::nullopt;
}

KernelConfig PartialConfig::applyTo(KernelConfig config) const {
  config.schedule = schedule.value_or(config.schedule);
  for (const Setting &setting : settings)
    config.*setting.knob->member = setting.value;
  return config;
}

PartialConfig PartialConfig::restrictTo(bool hasGemm) const {
  if (hasGemm == (schedule != Schedule::Rows))
    return *this;
  PartialConfig shared;
  for (const Setting &setting : settings)
    if (setting.knob->member == &KernelConfig::pdl)
      shared.settings.push_back(setting);
  return shared;
}

std::string PartialConfig::str() const {
  std::string text;
  if (schedule)
    text.append("schedule=").append(getName(*schedule));
  for (const Setting &setting : settings)
    text.append(text.empty() ? "" : ",")
        .append(setting.knob->name)
        .append("=" + std::to_string(setting.value));
  return text;
}

static std::string quote(std::string_view text) {
  return "'" + std::string(text) + "'";
}

static std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

static absl::Status setSchedule(PartialConfig &config, std::string_view name) {
  const auto *found = std::ranges::find(kScheduleNames, name);
  if (found == std::end(kScheduleNames)) {
    std::string message =
        "unknown schedule " + quote(name) + "; the schedules are";
    for (std::string_view loop : std::span(kScheduleNames).subspan(1))
      message.append(" ").append(loop).append(",");
    message.pop_back();
    return absl::InvalidArgumentError(message + " and rows");
  }
  if (config.schedule)
    return absl::InvalidArgumentError("the knob 'schedule' is set twice");
  config.schedule = static_cast<Schedule>(found - kScheduleNames);
  return absl::OkStatus();
}

static absl::Status setKnob(PartialConfig &config, std::string_view name,
                            std::string_view text) {
  const Knob *knob = std::ranges::find(kKnobs, name, &Knob::name);
  if (knob == std::end(kKnobs)) {
    std::string message =
        "unknown knob " + quote(name) + "; the knobs are schedule";
    for (const Knob &known : kKnobs)
      message.append(", ").append(known.name);
    return absl::InvalidArgumentError(message);
  }
  if (config.lookup(knob->member))
    return absl::InvalidArgumentError("the knob " + quote(name) +
                                      " is set twice");
  int value = 0;
  const char *end = text.data() + text.size();
  auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end || value < 0 || value > kMaxKnobValue)
    return absl::InvalidArgumentError(
        "the knob " + quote(name) + " takes an integer from 0 to " +
        std::to_string(kMaxKnobValue) + ", not " + quote(text));
  config.settings.push_back({knob, value});
  return absl::OkStatus();
}

absl::StatusOr<PartialConfig>
gpufuse::parsePartialConfig(std::string_view text) {
  PartialConfig config;
  while (!trim(text).empty()) {
    std::string_view item = text.substr(0, text.find(','));
    text.remove_prefix(std::min(item.size() + 1, text.size()));
    size_t equals = item.find('=');
    if (equals == std::string_view::npos)
      return absl::InvalidArgumentError(
          "a configuration is a list like tile_m=128,stages=4, but " +
          quote(item) + " has no '='");
    std::string_view name = trim(item.substr(0, equals));
    std::string_view value = trim(item.substr(equals + 1));
    GPUFUSE_RETURN_IF_ERROR(name == "schedule" ? setSchedule(config, value)
                                               : setKnob(config, name, value));
  }
  return config;
}

absl::StatusOr<KernelConfig> gpufuse::parseConfig(std::string_view text) {
  GPUFUSE_ASSIGN_OR_RETURN(PartialConfig config, parsePartialConfig(text));
  if (!config.schedule)
    return absl::InvalidArgumentError("the configuration " + quote(text) +
                                      " names no schedule");
  return config.applyTo({});
}
