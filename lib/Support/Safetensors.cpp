//===- Safetensors.cpp - The safetensors file format ----------------------===//
//
// A file is the length of a JSON header as 8 bytes, that header, and the data.
// The header maps each name to a type, a shape and a range of the data.
//
//===----------------------------------------------------------------------===//

#include "gpufuse/Support/Safetensors.h"

#include "gpufuse/Support/Status.h"

#include "absl/strings/str_cat.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

using namespace gpufuse;
using Json = nlohmann::json;

/// The format's own limit.
static constexpr uint64_t kMaxHeaderBytes = 100'000'000;

/// A type is written under the first name that it has here, and a name is read
/// as its first type. The format has no four-bit integers, so they go as bytes.
static constexpr std::pair<const char *, ElementType> kTypeNames[] = {
    {"F16", ElementType::F16},        {"BF16", ElementType::BF16},
    {"F32", ElementType::F32},        {"F64", ElementType::F64},
    {"F8_E4M3", ElementType::F8E4M3}, {"F8_E5M2", ElementType::F8E5M2},
    {"BOOL", ElementType::I1},        {"I8", ElementType::I8},
    {"I16", ElementType::I16},        {"I32", ElementType::I32},
    {"I64", ElementType::I64},        {"U8", ElementType::I8},
    {"U16", ElementType::I16},        {"U32", ElementType::I32},
    {"U64", ElementType::I64},        {"F8_E8M0", ElementType::F8E8M0},
    {"F4", ElementType::F4E2M1},      {"U8", ElementType::I4},
};

template <typename... Parts>
static absl::Status refuse(const Parts &...parts) {
  return absl::InvalidArgumentError(
      absl::StrCat("not a valid safetensors file: ", parts...));
}

/// Reads `entry[key]` as a list of integers that are not negative.
static std::optional<std::vector<int64_t>> getCounts(const Json &entry,
                                                     const char *key) {
  auto list = entry.find(key);
  if (list == entry.end() || !list->is_array())
    return std::nullopt;
  std::vector<int64_t> counts;
  for (const Json &item : *list) {
    if (!item.is_number_unsigned() || item.get<uint64_t>() > INT64_MAX)
      return std::nullopt;
    counts.push_back(item.get<int64_t>());
  }
  return counts;
}

static absl::StatusOr<HostTensor>
parseTensor(const std::string &name, const Json &entry, std::string_view data) {
  auto dtype = entry.find("dtype");
  std::optional<std::vector<int64_t>> shape = getCounts(entry, "shape");
  std::optional<std::vector<int64_t>> range = getCounts(entry, "data_offsets");
  if (dtype == entry.end() || !dtype->is_string() || !shape || !range ||
      range->size() != 2)
    return refuse("'", name, "' needs a dtype, a shape and two data_offsets");

  const auto &typeName = dtype->get_ref<const std::string &>();
  const auto *known = std::ranges::find_if(
      kTypeNames, [&](const auto &pair) { return typeName == pair.first; });
  if (known == std::end(kTypeNames))
    return refuse("'", name, "' has the unsupported type ", typeName);

  int64_t begin = range->front(), end = range->back();
  if (begin > end || static_cast<uint64_t>(end) > data.size())
    return refuse("'", name, "' lies at bytes ", begin, " to ", end,
                  ", but there are ", data.size(), " bytes of data");
  if (isNibble(known->second) && (shape->empty() || shape->back() % 2))
    return refuse("'", name, "' is ", describeTensor(known->second, *shape),
                  ", but four-bit elements need an even last extent");
  if (getByteSize(known->second, *shape) != end - begin)
    return refuse("'", name, "' is ", describeTensor(known->second, *shape),
                  ", which is not ", end - begin, " bytes");
  return HostTensor{known->second, std::move(*shape),
                    std::string(data.substr(begin, end - begin))};
}

absl::StatusOr<NamedTensors> gpufuse::parseSafetensors(std::string_view bytes) {
  uint64_t headerBytes = 0;
  if (bytes.size() < sizeof(headerBytes))
    return refuse("it has only ", bytes.size(), " bytes");
  std::memcpy(&headerBytes, bytes.data(), sizeof(headerBytes));
  bytes.remove_prefix(sizeof(headerBytes));
  if (headerBytes > std::min<uint64_t>(bytes.size(), kMaxHeaderBytes))
    return refuse("its header claims ", headerBytes, " bytes");

  Json header = Json::parse(bytes.substr(0, headerBytes), /*cb=*/nullptr,
                            /*allow_exceptions=*/false);
  if (!header.is_object())
    return refuse("its header is not a JSON object");

  std::string_view data = bytes.substr(headerBytes);
  NamedTensors tensors;
  uint64_t total = 0;
  for (const auto &[name, entry] : header.get_ref<const Json::object_t &>()) {
    if (name == "__metadata__")
      continue;
    GPUFUSE_ASSIGN_OR_RETURN(tensors[name], parseTensor(name, entry, data));
    if ((total += tensors[name].bytes.size()) > data.size())
      return refuse("its tensors overlap");
  }
  return tensors;
}

std::string gpufuse::serializeSafetensors(const NamedTensors &tensors) {
  // With the widest types first, every tensor is aligned.
  std::vector<const NamedTensors::value_type *> order;
  for (int width : {8, 4, 2, 1})
    for (const auto &named : tensors)
      if (getByteWidth(named.second.type) == width)
        order.push_back(&named);

  Json header = Json::object();
  uint64_t offset = 0;
  for (const auto *named : order) {
    const HostTensor &tensor = named->second;
    Json &entry = header[named->first];
    entry["dtype"] = std::ranges::find_if(kTypeNames, [&](const auto &pair) {
                       return pair.second == tensor.type;
                     })->first;
    entry["shape"] = tensor.type == ElementType::I4
                         ? tensor.reinterpret(ElementType::I8).shape
                         : tensor.shape;
    entry["data_offsets"] = {offset, offset + tensor.bytes.size()};
    offset += tensor.bytes.size();
  }
  std::string text =
      header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');

  uint64_t headerBytes = text.size();
  std::string bytes(reinterpret_cast<const char *>(&headerBytes),
                    sizeof(headerBytes));
  bytes.reserve(bytes.size() + text.size() + offset);
  bytes += text;
  for (const auto *named : order)
    bytes += named->second.bytes;
  return bytes;
}
