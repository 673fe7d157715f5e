// Finding the current table of strings, and the count that its last commit holds.
#pragma once

#include "format/file_names.hpp"
#include "format/strings_v2.hpp"
#include "observe/copy.hpp"
#include "os/folder.hpp"

namespace shmq::observe {

using RootFront = Copy<format::StringsRoot, offsetof(format::StringsRoot, files)>;

/// Expired strings count too. Throws Damage.
inline std::uint64_t count_strings(const os::Folder& folder) {
  const auto file = folder.open(format::strings_file_name);
  if (!file) return 0;
  const RootFront root(*file, 0);
  if (format::is_strings_v2(root->identity))
    return copy_value<std::uint64_t>(*file, format::strings_v2_count_offset);
  const format::KeyTableId id = format::KeyTables::decode(peek(root->tables)).current;
  if (id == 0) return 0;
  const auto table = folder.open(format::table_file_name(root->identity.file, id));
  if (!table) throw Damage{"its table is missing"};
  const Copy<format::KeyTableHeader> header(*table, 0);
  const Copy<format::KeyCommit> last(*table, peek(header->applied));
  if (Copy<format::KeyTableHeader>(*table, 0)->incarnation() != header->incarnation())
    throw Overtaken{};
  return format::KeyTotals::decode(last->totals).strings;
}

}  // namespace shmq::observe
