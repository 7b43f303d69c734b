//===- Table.cpp - Aligned columns of text --------------------------------===//

#include "gpufuse/Tuner/Table.h"

#include "gpufuse/Support/Text.h"

#include <algorithm>

namespace gpufuse {

std::string renderColumns(const Table &table, std::string_view alignments) {
  std::vector<size_t> widths(alignments.size());
  for (const auto &row : table)
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], escapeControls(row[i]).size());

  std::string text;
  for (const auto &row : table) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      std::string cell = escapeControls(row[i]);
      std::string padding(widths[i] - cell.size(), ' ');
      line += (alignments[i] == '<' ? cell + padding : padding + cell) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

} // namespace gpufuse
