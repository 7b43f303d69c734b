//===- Dims.h - Dynamic sizes by name ---------------------------*- C++ -*-===//

#ifndef GPUFUSE_COMPILER_DIMS_H
#define GPUFUSE_COMPILER_DIMS_H

#include "gpufuse/Runtime/Signature.h"

#include <map>

namespace gpufuse {

/// The value of each symbol that `dims` fixes. A name is a symbol ("s0") or a
/// dimension of an argument ("arg1.0"). The error lists the names.
absl::StatusOr<std::vector<std::optional<int64_t>>>
resolveDims(const Signature &signature,
            const std::map<std::string, int64_t> &dims);

} // namespace gpufuse

#endif // GPUFUSE_COMPILER_DIMS_H
