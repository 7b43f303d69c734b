//===- Table.h - Aligned columns of text ------------------------*- C++ -*-===//

#ifndef GPUFUSE_TUNER_TABLE_H
#define GPUFUSE_TUNER_TABLE_H

#include <string>
#include <string_view>
#include <vector>

namespace gpufuse {

using Table = std::vector<std::vector<std::string>>;

/// `alignments` has a '<' or a '>' for each column.
std::string renderColumns(const Table &table, std::string_view alignments);

} // namespace gpufuse

#endif // GPUFUSE_TUNER_TABLE_H
