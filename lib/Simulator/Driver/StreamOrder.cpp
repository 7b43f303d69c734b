//===- StreamOrder.cpp - Work that nothing orders -------------------------===//

#include "Driver/StreamOrder.h"

#include "Error.h"

#include <algorithm>

namespace gpufuse::sim {

/// Bounds the memory of a stream that nobody waits for.
constexpr size_t kMaxPendingInAStream = 256;

void Point::join(const Point &other) {
  for (auto [stream, count] : other.counts)
    counts[stream] = std::max(counts[stream], count);
}

uint64_t Point::get(CUstream stream) const {
  auto found = counts.find(stream);
  return found == counts.end() ? 0 : found->second;
}

bool Point::covers(const Point &other) const {
  return std::ranges::all_of(other.counts, [&](const auto &entry) {
    return get(entry.first) >= entry.second;
  });
}

void StreamOrder::add(CUstream stream, const Point &point, Use use) {
  for (const auto &[other, earlier] : pending)
    for (const Pending &work : earlier)
      if (work.position > point.get(other))
        if (std::optional<uint64_t> address = use->findConflict(*work.use))
          throw makeError(
              Finding::StreamOrder,
              concat(use->user, " uses global address ", hex(*address),
                     ", while ", work.use->user,
                     " in another stream may still be using it: no event or "
                     "synchronization orders them"));
  std::deque<Pending> &own = pending[stream];
  if (own.size() == kMaxPendingInAStream)
    own.pop_front();
  own.push_back({point.get(stream), std::move(use)});
}

void StreamOrder::retire(const Point &point) {
  for (auto &[stream, works] : pending)
    while (!works.empty() && works.front().position <= point.get(stream))
      works.pop_front();
  std::erase_if(pending,
                [](const auto &entry) { return entry.second.empty(); });
}

} // namespace gpufuse::sim
